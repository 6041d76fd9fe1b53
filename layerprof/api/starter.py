"""Generates the files that `layerprof new` writes."""

import itertools
import json
import re
from importlib import resources
from pathlib import Path

from layerprof.base import native
from layerprof.base.errors import InputError, make_choice_error
from layerprof.config.model import load_model
from layerprof.config.schema import DirectoryName, Table, validate
from layerprof.worker.catalog import CNN, get_builtin_catalog

FUNCTIONS = ("activate", "calc_grads", "fix_weights")
RESERVED = ("all", "reference")
# The model for a layer type that mininet lacks.
SINGLE_LAYER_MODEL = """
[model]
input = [65536]
layers = [{{ type = "{0}" }}]
"""


class _NameSchema(Table):
    name: DirectoryName


def resolve_layer_type(text: str) -> str:
    """Return the class name of a layer type, which may be given as `fc` or as `fc_layer_t`."""
    types = sorted({v.class_name for v in get_builtin_catalog().variants if v.kind == CNN})
    for layer_type in types:
        if text in (layer_type, _strip_layer_suffix(layer_type)):
            return layer_type
    raise make_choice_error("LAYER_TYPE", text, types)


def require_function(function: str) -> None:
    """Raise InputError unless `function` is one of FUNCTIONS."""
    if function not in FUNCTIONS:
        raise make_choice_error("FUNCTION", function, FUNCTIONS)


def get_layer_header(layer_type: str) -> str:
    """Return the include path of the header that defines `layer_type`."""
    short_type = _strip_layer_suffix(layer_type)
    return f"layers/{short_type}/{short_type}_layer.hpp"


def generate_registration(layer_type: str, function: str, name: str, params: list[str]) -> str:
    """Return the C++ statement that registers `function` as the variant `name`."""
    return (
        f"const bool added = add_variant<{layer_type}>(\n"
        f"    function_t::{function}, {format_string_literal(name)}, "
        f"[](auto& layer) {{ {function}(layer); }},\n"
        f"    {{.params = {{{', '.join(map(format_string_literal, params))}}}}});\n"
    )


def format_string_literal(text: str) -> str:
    """Return the printable `text` as a string literal that is valid in both C++ and TOML."""
    return json.dumps(text, ensure_ascii=False)


def validate_variant_name(name: str) -> None:
    """Raise InputError unless `name` is valid as both a file name and a variant name."""
    validate(_NameSchema, {"name": name})
    if name in RESERVED or name != name.strip():
        raise InputError(f"name = {name!r} is not valid; choose another")


def generate_variant_files(layer_type: str, functions: str, name: str) -> dict[str, str]:
    """Return a variant's files by name. `functions` is `all` or comma-separated."""
    layer_type = resolve_layer_type(layer_type)
    function_names = list(dict.fromkeys(FUNCTIONS if functions == "all" else functions.split(",")))
    for function in function_names:
        require_function(function)
    layers = [layer.type for layer in load_model("mininet").layers]
    short_type = _strip_layer_suffix(layer_type)
    config = _read_template("variant.toml.in").format(
        file=format_string_literal(f"{name}.cpp"),
        name=format_string_literal(name),
        function=json.dumps(function_names if len(function_names) > 1 else function_names[0]),
        layer=f'model = "mininet"\nlayer = {layers.index(short_type)}\n'
        if short_type in layers
        else "",
        model="" if short_type in layers else SINGLE_LAYER_MODEL.format(short_type),
    )
    source = _generate_source([(layer_type, function) for function in function_names], name)
    return {f"{name}.cpp": source, f"{name}.toml": config}


def generate_step_files(model: str, name: str) -> dict[str, str]:
    """Return the files for variants of every function that a training step of `model` runs."""
    types = dict.fromkeys(f"{layer.type}_layer_t" for layer in load_model(model).layers)
    parts = [
        part for part in itertools.product(types, FUNCTIONS) if _get_baseline_path(*part).exists()
    ]
    config = _read_template("step.toml.in").format(
        file=format_string_literal(f"{name}.cpp"),
        name=format_string_literal(name),
        model=format_string_literal(model),
    )
    return {f"{name}.cpp": _generate_source(parts, name), f"{name}.toml": config}


def _generate_source(parts: list[tuple[str, str]], name: str) -> str:
    """Return C++ source with a variant for each (layer type, function) in `parts`."""
    validate_variant_name(name)
    builtin_keys = {variant.key for variant in get_builtin_catalog().variants}
    for layer_type, function in parts:
        if (layer_type, function, name) in builtin_keys:
            raise InputError(f"{layer_type} {function} has a variant {name!r}; choose another name")
    if len(parts) == 1:
        ((layer_type, function),) = parts
        return _read_template("variant.cpp.in").format(
            layer_type=layer_type,
            function=function,
            header=get_layer_header(layer_type),
            code=_read_baseline_code(layer_type, function),
            registration=generate_registration(layer_type, function, name, []),
        )
    headers = sorted({get_layer_header(layer_type) for layer_type, _ in parts})
    return _read_template("variants.cpp.in").format(
        includes="\n".join(f'#include "{header}"' for header in headers),
        variants="\n".join(_generate_namespace(*part, name) for part in parts),
    )


def _generate_namespace(layer_type: str, function: str, name: str) -> str:
    """Each variant needs a namespace, since the baselines reuse names of constants and loops."""
    namespace = f"{_strip_layer_suffix(layer_type)}_{function}"
    code = _read_baseline_code(layer_type, function)
    registration = generate_registration(layer_type, function, name, [])
    return f"namespace {namespace} {{\n\n{code}\n\n{registration}\n}}  // namespace {namespace}\n"


def generate_workload_files(name: str) -> dict[str, str]:
    """Return a sample workload's source and config by file name."""
    validate_variant_name(name)
    if name == CNN:
        raise InputError(f"name = {name!r} is reserved; choose another")
    return {
        f"{name}.cpp": _read_template("workload.cpp.in").replace(
            "@NAME@", format_string_literal(name)
        ),
        f"{name}.toml": _read_template("workload.toml.in").format(
            file=format_string_literal(f"{name}.cpp")
        ),
    }


def write_new_files(files: dict[str, str], directory: Path) -> None:
    """Create all of `files` in `directory`, or none. An existing file is never overwritten."""
    written: list[Path] = []
    try:
        for name, text in files.items():
            with (directory / name).open("x", encoding="utf-8") as file:
                written.append(directory / name)
                file.write(text)
    except OSError as error:
        for path in written:
            path.unlink()
        if isinstance(error, FileExistsError):
            raise InputError(f"{name} exists already; move it, or choose another name") from None
        raise InputError(f"cannot write {name}: {error.strerror}") from None


def _get_baseline_path(layer_type: str, function: str) -> Path:
    """Return the baseline's source path, which does not exist if the function is a no-op."""
    header = native.get_directory() / "include" / get_layer_header(layer_type)
    return header.with_name(f"{function}_baseline.cpp")


def _read_baseline_code(layer_type: str, function: str) -> str:
    """Return the built-in baseline's code, including the loops that it takes from loops.hpp."""
    baseline = _get_baseline_path(layer_type, function)
    if not baseline.exists():
        return (
            "// This layer has no weights to fix.\n"
            f"template <class T>\nvoid {function}({layer_type}<T>& /*layer*/) {{}}"
        )
    text = baseline.read_text("utf-8")
    code = text.partition("namespace {\n")[2].partition("const bool added")[0].strip()
    loops_header = baseline.with_name("loops.hpp").read_text("utf-8") if "loops.hpp" in text else ""
    loops = [
        part for part in re.split(r"\n\n(?=\S)", loops_header) if f"void {function}_block(" in part
    ]
    return "\n\n".join([*loops, code])


def _strip_layer_suffix(layer_type: str) -> str:
    return layer_type.removesuffix("_layer_t")


def _read_template(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text("utf-8")
