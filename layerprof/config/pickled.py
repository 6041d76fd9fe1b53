"""Python objects in a config, which are pickled when the config is read."""

import contextlib
import dis
import functools
import hashlib
import inspect
import io
import operator
import pickle
import site
import sys
import sysconfig
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self


@dataclass(frozen=True)
class Pickled:
    """A pickled object, which is compared by the digest of its data."""

    digest: str
    data: bytes = field(compare=False, repr=False)
    modules: tuple[str, ...] = field(compare=False)  # its imports, except the standard library
    # The out-of-band buffers of pickle's protocol 5. They are views of the object's own memory.
    buffers: tuple[memoryview, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_object(cls, value: object, reduce: Callable[[Any], Any] | None = None) -> Self:
        """Pickle `value`, or raise ValueError.

        `reduce` is called for each nested object, and may return a value to use as its __reduce__.
        With it, large buffers are not copied into `data`.
        """
        import cloudpickle

        referenced_modules: dict[str, None] = {}
        buffers: list[pickle.PickleBuffer] = []

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: object) -> Any:
                reduced = (
                    (reduce and reduce(part))
                    or _reduce_cached_function(part, unimportable_modules)
                    or super().reducer_override(part)
                )
                names = _find_referenced_modules(part, by_reference=reduced is NotImplemented)
                referenced_modules.update(dict.fromkeys(names))
                return reduced

        file, unimportable_modules = io.BytesIO(), list(_find_unimportable_module(value))
        try:
            for module in unimportable_modules:
                cloudpickle.register_pickle_by_value(module)
            Pickler(file, buffer_callback=buffers.append if reduce else None).dump(value)
        except Exception as error:
            raise ValueError(f"it cannot be sent to a worker process: {error}") from None
        finally:
            for module in unimportable_modules:
                cloudpickle.unregister_pickle_by_value(module)
        excluded = {*sys.stdlib_module_names, "__main__", "cloudpickle", ""}
        excluded |= {module.__name__.partition(".")[0] for module in unimportable_modules}
        modules = tuple(n for n in referenced_modules if n.partition(".")[0] not in excluded)
        views = tuple(buffer.raw() for buffer in buffers)
        digest = hashlib.sha256(file.getbuffer())
        for view in views:  # SHA-256 would take seconds for a model's weights
            digest.update(zlib.crc32(view).to_bytes(4))
        return cls(digest.hexdigest(), file.getvalue(), modules, views)


class _CacheDecorator:
    """Unpickles as the decorator `functools.lru_cache(maxsize, typed)`."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._arguments = maxsize, typed

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, self._arguments


def _reduce_cached_function(part: object, unimportable_modules: list[ModuleType]) -> Any:
    """Reduce an `lru_cache` function by value if a worker cannot import it. Its cache is empty."""
    if not isinstance(part, functools._lru_cache_wrapper):
        return None
    module = sys.modules.get(part.__module__)
    with contextlib.suppress(AttributeError):
        is_global = operator.attrgetter(part.__qualname__)(module) is part
        if is_global and part.__module__ != "__main__" and module not in unimportable_modules:
            return None
    return operator.call, (_CacheDecorator(**part.cache_parameters()), part.__wrapped__)


def _find_referenced_modules(part: object, by_reference: bool) -> Iterator[str]:
    """Yield the modules that `part` is, is pickled as a reference into, or imports."""
    if isinstance(part, ModuleType):
        yield part.__name__
    elif by_reference and callable(part) and isinstance(getattr(part, "__module__", None), str):
        yield part.__module__
    if isinstance(part, CodeType | FunctionType):
        for instruction in dis.get_instructions(part):
            if instruction.opname == "IMPORT_NAME":
                yield instruction.argval


def _find_unimportable_module(value: object) -> Iterator[ModuleType]:
    """Yield the module of `value` if it was loaded by path, so that a worker cannot import it."""
    module = sys.modules.get(getattr(getattr(value, "func", value), "__module__", None) or "")
    if module and module.__name__ != "__main__":
        top_level_name = module.__name__.partition(".")[0]
        if not any(finder.find_spec(top_level_name, None) for finder in sys.meta_path):
            yield module


def get_import_path() -> list[str]:
    """Return `sys.path` as absolute paths."""
    return [str(Path(directory).absolute()) for directory in sys.path]


def hash_module_state() -> str:
    """Return a digest that changes with the user's modules and the set of installed packages.

    A pickle refers to importable code by name only, so its digest does not cover that code.
    """
    site_directories = [*site.getsitepackages(), site.getusersitepackages()]
    # `pip install --target` makes a directory of packages anywhere.
    site_directories += [
        entry
        for entry in get_import_path()
        if entry != str(Path.cwd()) and any(Path(entry).glob("*.dist-info"))
    ]
    system_prefixes = (*site_directories, sysconfig.get_path("stdlib"))
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    loaded_files = filter(None, (vars(module).get("__file__") for module in modules))
    user_files = {Path(file) for file in loaded_files if not file.startswith(system_prefixes)}
    # Exclude layerprof's modules, since the set of them that is loaded differs between runs.
    package_directory = Path(__file__).parent.parent
    user_files = {file for file in user_files if not file.is_relative_to(package_directory)}
    for entry in get_import_path():
        if not entry.startswith(system_prefixes):
            user_files.update(Path(entry).glob("*.py"))
            for init_file in Path(entry).glob("*/__init__.py"):
                user_files.update(init_file.parent.rglob("*.py"))
    files = filter(Path.exists, sorted({*user_files, *map(Path, site_directories)}))
    return hashlib.sha256(ascii([(f, f.stat().st_mtime_ns) for f in files]).encode()).hexdigest()


@dataclass(frozen=True)
class Function:
    """A user's callable, with its signature and source."""

    name: str
    pickled: Pickled
    module_state: str  # from hash_module_state
    keyword_parameters: tuple[str, ...]  # those that can be passed by keyword
    required_parameters: tuple[str, ...]
    has_var_keyword: bool  # whether it takes **kwargs
    source: str

    @classmethod
    def from_callable(cls, function: object) -> Self:
        """Pickle and inspect `function`, or raise ValueError."""
        if isinstance(function, cls):
            return function
        if not callable(function):
            raise ValueError("it must be a Python function, which layerprof.run() can be given")
        name = getattr(function, "__qualname__", type(function).__qualname__)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # some built-in functions have no signature
            parameters = []
        non_variadic = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        try:
            source = inspect.getsource(function)
        except (OSError, TypeError):
            source = f"# {name} has no source file\n"
        return cls(
            name,
            Pickled.from_object(function),
            hash_module_state(),
            keyword_parameters=tuple(p.name for p in non_variadic if p.kind != p.POSITIONAL_ONLY),
            required_parameters=tuple(p.name for p in non_variadic if p.default is p.empty),
            has_var_keyword=any(p.kind == p.VAR_KEYWORD for p in parameters),
            source=source,
        )

    def has_parameter(self, name: str) -> bool:
        """Return whether the function accepts the keyword argument `name`."""
        return self.has_var_keyword or name in self.keyword_parameters

    def to_dict(self) -> dict[str, str]:
        """Return the description that run.json stores."""
        return {"name": self.name, "digest": self.pickled.digest, "modules": self.module_state}
