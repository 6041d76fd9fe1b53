"""The implementation of the %%kernel cell magic."""

import re
from pathlib import Path

from layerprof.api import starter
from layerprof.base.errors import InputError
from layerprof.base.sequences import group_by
from layerprof.plan.notebook_kernels import KERNELS, NotebookKernel
from layerprof.toolchain.compiler import BuildSpec, build_libraries
from layerprof.toolchain.unit import CompileError
from layerprof.worker.catalog import (
    CNN,
    KernelVariant,
    Variant,
    get_builtin_catalog,
    load_catalog,
    require_unique_name,
)

__all__ = ["KERNELS", "run_cell"]


def run_cell(line: str, body: str) -> str:
    """Compile a cell, and return the message to print. `line` is the text after %%kernel."""
    words, dash, options = f" {line}".partition(" -")
    variants = _define_kernel(_parse_cell(words.split(), body, (dash + options).strip()))
    return "\n".join(
        f"Compiled for {target}: impl={[variant.name for variant in group]}"
        for target, group in group_by(variants, _format_target).items()
    )


def _format_target(variant: Variant) -> str:
    if variant.kind == CNN:
        return f"{variant.class_name} {variant.function}"
    return f"workload={variant.kind!r}"


def _parse_cell(words: list[str], body: str, flags: str) -> NotebookKernel:
    """Return the cell's source files, in which line numbers match those of the cell."""
    if re.search(r"\badd_(variant|workload)\s*<", body):
        name = words[-1] if words else "cell"
        starter.validate_variant_name(name)
        return NotebookKernel(((f"{name}.cpp", f"\n{body}"),), flags)
    if len(words) != 3:
        raise InputError(
            "write `%%kernel LAYER_TYPE FUNCTION NAME` above the function, as in `%%kernel fc "
            "calc_grads mine`; or give a complete file that calls add_variant or add_workload"
        )
    layer_type, function, name = starter.resolve_layer_type(words[0]), words[1], words[2]
    starter.require_function(function)
    starter.validate_variant_name(name)
    if not re.search(rf"\b{function}\s*\(", body):
        raise InputError(f"the cell must define `void {function}(auto& layer)`")
    params = re.findall(r'\bparams\s*\.\s*\w+\s*\(\s*"(\w+)"', body)
    params += ["schedule"] if re.search(r"\bschedule\s*\(\s*runtime\s*\)", body) else []
    registration = starter.generate_registration(
        layer_type, function, name, list(dict.fromkeys(params))
    )
    prelude = f'#include <omp.h>\n\n#include "{starter.get_layer_header(layer_type)}"\n\n'
    files = (
        (f"{name}.cpp", f'#include "prelude.hpp"\n{body.rstrip()}\n\n{registration}'),
        ("prelude.hpp", f"{prelude}using namespace layerprof;\n"),
    )
    return NotebookKernel(files, flags)


def _define_kernel(kernel: NotebookKernel) -> list[KernelVariant]:
    """Compile and register `kernel`, and return its variants.

    The cells that it replaces are removed first, so that an edit that fails to compile does not
    leave the previous code to be measured.
    """
    KERNELS.remove_kernels(lambda variant: _has_registration(kernel.files[0][1], variant))
    source = kernel.save()
    try:
        (build,) = build_libraries(
            [BuildSpec(source, kernel.flags)], traced=True, base_directory=Path.cwd()
        )
    except CompileError as error:
        raise CompileError(str(error).replace(f"{source.parent}/", "")) from None
    variants = load_catalog(build).variants
    variants_by_key: dict[tuple[str, str, str], Variant] = {
        variant.key: variant for variant in get_builtin_catalog().variants
    }
    for variant in variants:
        require_unique_name(variant, variants_by_key)
        variants_by_key[variant.key] = variant
    KERNELS.remove_kernels(lambda old: any(old.key == variant.key for variant in variants))
    KERNELS.defined[kernel] = variants
    return variants


def _has_registration(text: str, variant: Variant) -> bool:
    """Return whether the source `text` appears to register `variant`, without compiling it."""
    if variant.kind != CNN:
        return "add_workload" in text and starter.format_string_literal(variant.kind) in text
    pattern = rf"<{variant.class_name}>\s*\([\w\s:]*::{variant.function}\s*,\s*"
    return bool(re.search(pattern + re.escape(starter.format_string_literal(variant.name)), text))
