"""Disassembles a library and attributes each instruction to a source line."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from layerprof.toolchain import gcc, x86
from layerprof.toolchain.loops import ControlFlowGraph, DependencyChain, find_dependency_chain

SourceLine = tuple[Path, int]
SourceFiles = Mapping[Path, list[str]]  # the lines of each file
FunctionFilter = Callable[[str], bool]  # takes a demangled name

OBJDUMP_OPTIONS = (
    *("--disassemble", "--demangle", "--line-numbers", "--inlines", "--no-show-raw-insn"),
)
LOCATION_LINE = re.compile(r"(?:inlined by )?(/.*?):(\d+)(?: \(.*)?")
INSTRUCTION_LINE = re.compile(r" *([0-9a-f]+):\t(.*)")
# Functions that register the variant, or that run only after an exception.
EXCLUDED_FUNCTION = re.compile(r"_GLOBAL__sub_I|__static_initialization|add_workload<|::~|\.cold\b")


class _LocatedInstruction(NamedTuple):
    address: str  # hexadecimal
    text: str
    source_line: SourceLine | None


def format_listing(library: Path, sources: SourceFiles, function_filter: FunctionFilter) -> str:
    """Return the annotated disassembly of the selected functions that have code from `sources`."""
    listings = []
    for name, body in _disassemble_functions(library, function_filter):
        lines = list(_annotate_function(name, body, sources))
        if any(line.startswith(";") for line in lines):
            listings.append("\n".join([f"{_shorten_names(name)}:", *lines]))
    return "\n\n".join(listings)


def find_serial_reductions(
    library: Path,
    sources: SourceFiles,
    function_filter: FunctionFilter,
    loop_headers: Collection[SourceLine],
) -> dict[SourceLine, DependencyChain]:
    """Find the loops that add several numbers to one sum sequentially in each iteration.

    The keys are lines of `loop_headers`. The scalar remainder of a vectorized reduction is omitted.
    """
    if not x86.IS_NATIVE:
        return {}
    serial_chains: dict[SourceLine, DependencyChain] = {}
    vectorized_headers = set()
    for _, body in _disassemble_functions(library, function_filter, *x86.OBJDUMP_OPTIONS):
        graph = ControlFlowGraph(x86.parse_instructions(body))
        source_lines = {
            int(address, 16): line for address, _, line in _locate_instructions(body, sources)
        }
        for branch in graph.by_address.values():
            if not (branch.is_branch and (branch.target or 0) < branch.address):
                continue
            if not (chain := find_dependency_chain(graph.find_loop(branch.address))):
                continue
            header = _find_loop_header(source_lines[branch.address], loop_headers)
            arithmetic = [step for step in chain.steps if step.element_bytes]
            if any(step.vector_bytes for step in arithmetic):
                vectorized_headers.add(header)
            elif header and len(arithmetic) > 1 and len({step.name for step in arithmetic}) == 1:
                serial_chains[header] = chain
    return {line: chain for line, chain in serial_chains.items() if line not in vectorized_headers}


def _find_loop_header(
    line: SourceLine | None, loop_headers: Collection[SourceLine]
) -> SourceLine | None:
    """Return the nearest header at or above `line`; a back edge may have a line of the body."""
    if line is None:
        return None
    preceding = (header for header in loop_headers if header[0] == line[0] and header[1] <= line[1])
    return max(preceding, default=None)


def _disassemble_functions(
    library: Path, function_filter: FunctionFilter, *options: str
) -> Iterator[tuple[str, str]]:
    """Yield the name and the disassembly of each selected function."""
    output = gcc.run_binutils("objdump", *OBJDUMP_OPTIONS, *options, library)
    _, *parts = re.split(r"^[0-9a-f]+ <(.*)>:$", output, flags=re.MULTILINE)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        if function_filter(name) and not EXCLUDED_FUNCTION.search(name):
            yield name, body


def _locate_instructions(body: str, sources: SourceFiles) -> Iterator[_LocatedInstruction]:
    """Attribute each instruction to the innermost line of its inline stack that is in `sources`."""
    source_line: SourceLine | None = None
    innermost: list[SourceLine] = []  # while this is unchanged, objdump prints only its callers
    callers: list[SourceLine] = []
    for line in body.splitlines():
        if match := LOCATION_LINE.fullmatch(line):
            frame = (Path(match[1]), int(match[2]))
            if line.startswith("inlined by"):
                callers.append(frame)
            else:
                innermost = [frame]
        elif match := INSTRUCTION_LINE.fullmatch(line):
            frames = (*innermost, *callers)
            source_line = next((frame for frame in frames if frame[0] in sources), source_line)
            callers = []
            yield _LocatedInstruction(match[1], match[2], source_line)


def _annotate_function(name: str, body: str, sources: SourceFiles) -> Iterator[str]:
    """Yield the instructions, with a comment wherever the source line changes."""
    previous_line = None
    for address, text, source_line in _locate_instructions(body, sources):
        if source_line and source_line != previous_line:
            file, number = previous_line = source_line
            source_text = "".join(sources[file][number - 1 : number]).strip()
            yield f"; {file.name}:{number}  {source_text}"
        text = re.sub(rf" <{re.escape(name)}(\+\w+)?>", "", text)
        yield f"  {address:>6}  {_shorten_names(text.partition('#  ')[0]).rstrip()}"


def _shorten_names(text: str) -> str:
    text = re.sub(
        r"decltype .*add_variant<.*::_FUN<(\w+)>\([^>]*>&?\)", r"the variant, for \1", text
    )
    return text.replace("layerprof::", "").replace("(anonymous namespace)::", "")
