"""A whole run of a program that layerprof has neither compiled nor modified."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from layerprof.base.errors import InputError, format_choices
from layerprof.config.commands import expand_placeholders, find_placeholders
from layerprof.config.sweep import Sweep
from layerprof.plan.problem import ConfiguredVariants, NamedProblem, Size, WorkloadSettings
from layerprof.store.columns import PROGRAM
from layerprof.store.subject import Subject
from layerprof.worker.catalog import WHOLE_PROGRAM, Variant

MPIEXEC = "mpiexec"


@dataclass(frozen=True)
class ProgramVariant(Variant):
    """Its `file` is the executable."""

    command: tuple[str, ...]  # with its placeholders not yet expanded

    @property
    def source_files(self) -> tuple[Path, ...]:
        return ()

    def build_command_line(self, values: Mapping[str, Any]) -> list[str]:
        return expand_placeholders(self.command, values)


@dataclass(frozen=True)
class ProgramProblem(NamedProblem):
    """Its `settings` are the parameters that every command takes."""

    subject = Subject.PROGRAM
    function = PROGRAM

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        if config.commands:
            for values in config.iter_param_combinations(_list_problem_params(config)):
                yield cls(config.name, values)

    @classmethod
    def define_variants(cls, config: Sweep, config_directory: Path) -> ConfiguredVariants | None:
        if not config.commands:
            return None
        if config.ranks and not config.cluster and not shutil.which(MPIEXEC):
            raise InputError(
                f"ranks need {MPIEXEC}, which is not on the PATH; install MPICH or Open MPI"
            )
        _validate_run_control(config, config_directory)
        variants = [_build_variant(name, config, config_directory) for name in config.commands]
        return ConfiguredVariants(variants, {WHOLE_PROGRAM: _list_problem_params(config)})

    def build_request(self) -> dict[str, Any]:
        return {"kind": WHOLE_PROGRAM, "settings": {}}

    def get_size(self) -> Size:
        return Size(0, None, None)


def _list_problem_params(config: Sweep) -> list[str]:
    """These may change the work, so only points that agree in them are compared."""
    shared_words = [word for words in _get_run_control(config).values() for word in words]
    by_command = [find_placeholders(words + shared_words) for words in config.commands.values()]
    return [name for name in config.params if all(name in names for names in by_command)]


def _get_run_control(config: Sweep) -> dict[str, list[str]]:
    """Return the words of the keys that apply to every command, and may have placeholders."""
    stdin = [config.stdin] if config.stdin else None
    words_by_key = {"stdin": stdin, "prepare": config.prepare, "check": config.check}
    return {key: words for key, words in words_by_key.items() if words}


def _validate_run_control(config: Sweep, config_directory: Path) -> None:
    for key, words in _get_run_control(config).items():
        _require_known_placeholders(key, words, config)
        for name in _expand_all_values(words[0], config):
            if key != "stdin":
                locate_program(name, config_directory)
            elif not config.prepare and not find_placeholders([name]):  # `prepare` may create it
                _require_input_file(resolve_path(name, config_directory))


def _require_input_file(path: Path) -> None:
    if not os.access(path, os.R_OK):
        raise InputError(f"stdin: {path} is missing or cannot be read")
    if not path.is_file() and path != Path(os.devnull):
        raise InputError(f"stdin: {path} is not a regular file, which every run could read again")


def _require_known_placeholders(key: str, words: list[str], config: Sweep) -> None:
    valid_names = ["threads", "ranks", *config.params]
    for placeholder in find_placeholders(words) if config.params else ():
        if placeholder not in valid_names:
            raise InputError(
                f"{key} has {{{placeholder}}}, which is no parameter"
                f"{format_choices(placeholder, valid_names)}"
            )


def _expand_all_values(word: str, config: Sweep) -> Iterator[str]:
    """Yield `word` with each combination of the parameters that it names."""
    for values in config.iter_param_combinations(find_placeholders([word])):
        yield from expand_placeholders([word], dict(values))


def _build_variant(name: str, config: Sweep, config_directory: Path) -> ProgramVariant:
    command = config.commands[name]
    _require_known_placeholders(f"commands.{name}", command, config)
    # The program's own name may have placeholders, and every expansion of it must exist.
    executables = [
        locate_program(program, config_directory)
        for program in _expand_all_values(command[0], config)
    ]
    placeholders, problem_params = find_placeholders(command), _list_problem_params(config)
    return ProgramVariant(
        kind=WHOLE_PROGRAM,
        class_name="",
        function=PROGRAM,
        name=name,
        params=tuple(p for p in config.params if p in placeholders and p not in problem_params),
        file=executables[-1],
        command=tuple(command),
    )


def resolve_path(name: str, directory: Path) -> Path:
    """Return the path that `name` has for a shell in `directory`."""
    return directory / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on ~unknown)


def locate_program(name: str, directory: Path) -> Path:
    """Return the executable that a shell in `directory` would run. Raises InputError."""
    if "/" not in name:
        if executable := shutil.which(name):
            return Path(executable).absolute()
        hint = f"; for the one in {directory}, write ./{name}" * (directory / name).is_file()
        raise InputError(f"the program {name} is not on the PATH{hint}")
    path = resolve_path(name, directory)
    if not path.is_file():
        raise InputError(f"the program {path} is {'a directory' if path.is_dir() else 'missing'}")
    if not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable; compile it, or make it so with chmod +x")
    return path
