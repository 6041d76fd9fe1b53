"""Finds loops in machine code, and their loop-carried dependency chains."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from layerprof.toolchain.x86 import LOAD_LATENCY, Instruction, find_registers

# Iterations that are simulated to find a chain. The first half is a warm-up.
ITERATION_COUNT = 8
WARM_UP_ITERATIONS = ITERATION_COUNT // 2


class DependencyChain(NamedTuple):
    """Instructions of a loop body that each wait for the previous one, across iterations."""

    cycles: float  # per iteration
    steps: list[Instruction]

    def describe(self) -> str:
        """Return the operations as text, such as "4 addss" or "imul, add"."""
        memory_moves = [step for step in self.steps if not step.latency and step.memory]
        names = [step.name for step in self.steps if step.latency]
        names += ["store" if step.memory in step.writes else "load" for step in memory_moves]
        return ", ".join(
            f"{count} {name}" if count > 1 else name for name, count in Counter(names).items()
        )


class ControlFlowGraph:
    """The control flow among consecutive instructions, which are given in address order."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.by_address = {instruction.address: instruction for instruction in instructions}
        pairs = list(itertools.pairwise(instructions))
        self.previous_by_address = {second.address: first for first, second in pairs}
        self._next_by_address = {first.address: second for first, second in pairs}

    def find_loop(self, address: int) -> list[Instruction]:
        """Return the shortest cycle through `address`, starting at its lowest address, or []."""
        predecessors: dict[int, Instruction] = {}
        queue = deque([self.by_address[address]] if address in self.by_address else [])
        while queue and address not in predecessors:
            current = queue.popleft()
            for successor in self._iter_successors(current):
                if successor.address not in predecessors:
                    predecessors[successor.address] = current
                    queue.append(successor)
        if address not in predecessors:
            return []
        body = [predecessors[address]]
        while body[-1].address != address:
            body.append(predecessors[body[-1].address])
        body.reverse()
        start = min(range(len(body)), key=lambda index: body[index].address)
        return body[start:] + body[:start]

    def _iter_successors(self, instruction: Instruction) -> Iterator[Instruction]:
        if (target := instruction.target) in self.by_address:
            yield self.by_address[target]
        if instruction.falls_through and instruction.address in self._next_by_address:
            yield self._next_by_address[instruction.address]


class _Definition(NamedTuple):
    """One simulated write to a register, the flags or a memory operand."""

    ready_cycle: int
    iteration: int
    instruction: Instruction
    critical_input: "_Definition | None"  # the input that was ready last


def find_dependency_chain(body: Sequence[Instruction]) -> DependencyChain | None:
    """Return the slowest loop-carried chain in `body`, assuming unlimited out-of-order execution.

    Returns None if the loop calls a function, or has no chain that is slower than its counter.
    """
    if any(instruction.name == "call" for instruction in body):
        return None
    written_values = {value for instruction in body for value in instruction.writes}
    definitions: dict[str, _Definition] = {}
    after_warm_up: dict[str, _Definition] = {}
    for iteration in range(ITERATION_COUNT):
        if iteration == WARM_UP_ITERATIONS:
            after_warm_up = dict(definitions)
        for instruction in body:
            operands = [
                (definitions[value].ready_cycle + delay, definitions[value])
                for value, delay in _list_inputs(instruction)
                if value in definitions
            ]
            start, critical_input = max(operands, key=lambda item: item[0], default=(0, None))
            definition = _Definition(
                start + instruction.latency, iteration, instruction, critical_input
            )
            for value in instruction.writes:
                # A store carries a value to the next iteration only if its address is invariant.
                if value != instruction.memory or written_values.isdisjoint(find_registers(value)):
                    definitions[value] = definition
    elapsed_cycles = {
        value: definitions[value].ready_cycle - definition.ready_cycle
        for value, definition in after_warm_up.items()
    }
    slowest = max(elapsed_cycles, key=lambda value: elapsed_cycles[value], default="")
    cycles = elapsed_cycles.get(slowest, 0) / (ITERATION_COUNT - WARM_UP_ITERATIONS)
    return DependencyChain(cycles, _trace_steps(definitions[slowest])) if cycles > 1 else None


def _list_inputs(instruction: Instruction) -> list[tuple[str, int]]:
    """Return each input of `instruction`, with the extra cycles until the value can be used."""
    if instruction.name == "lea":
        return [(register, 0) for register in find_registers(instruction.operands[1])]
    memory = instruction.memory
    inputs = [(value, LOAD_LATENCY if value == memory else 0) for value in instruction.reads]
    if memory in instruction.reads:
        inputs += [(register, LOAD_LATENCY) for register in find_registers(memory)]
    return inputs


def _trace_steps(definition: _Definition | None) -> list[Instruction]:
    """Return the critical path within a middle iteration, where it consists only of the chain."""
    steps = []
    while definition:
        if definition.iteration == WARM_UP_ITERATIONS:
            steps.append(definition.instruction)
        definition = definition.critical_input
    return steps[::-1]
