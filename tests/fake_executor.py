"""A subject whose calls are simulated, for tests of everything above the executors.

It is added like any other subject: a Variant, a Problem in PROBLEM_TYPES, and an Executor in
EXECUTORS. A config selects it with `workload = "fake"`. Each name in `impl` is a variant, the
parameter `size` belongs to the problem, and all other parameters belong to the variants.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.registry import EXECUTORS
from layerprof.executors.traits import CallTraits
from layerprof.plan import plan, variants
from layerprof.plan.problem import ConfiguredVariants, NamedProblem, Size
from layerprof.plan.subjects import PROBLEM_TYPES
from layerprof.store.notes import Reason
from layerprof.store.subject import Subject
from layerprof.sweep import timing
from layerprof.worker.catalog import Variant
from layerprof.worker.replies import Calibration, CoreCalibration, SampleReply

FAKE = "fake"
FAKE_CONFIG = {"workload": FAKE, "impl": "a", "threads": 1, "counters": "time", "name": FAKE}
WORKER_START_SECONDS = 0.02
PROBLEM_BYTES = 2**21  # large enough for each problem to be a block of its own


@dataclass
class FakeMachine:
    """Tests replace its functions, each of which takes the executor and may raise WorkerError."""

    time_call: Callable = lambda executor: 1e-3
    is_correct: Callable = lambda executor: True
    get_core_pace: Callable = lambda executor: 4.0
    get_faulted_bytes: Callable = lambda executor: 0
    clock_seconds: float = 0  # simulated; only rounds advance it
    rounds: list = field(default_factory=list)  # the executor of each round, in order
    requests: list = field(default_factory=list)  # the SampleRequest of each round

    def count_rounds(self, executor):
        """Return how many rounds the executor's point has had."""
        return sum(other.point is executor.point for other in self.rounds)


@dataclass(frozen=True)
class FakeVariant(Variant):
    pass


@dataclass(frozen=True)
class FakeProblem(NamedProblem):
    subject = Subject.FAKE
    function = "run"

    @classmethod
    def from_config(cls, config, settings):
        if config.workload == FAKE:
            yield from (cls(FAKE, values) for values in config.iter_param_combinations(["size"]))

    @classmethod
    def define_variants(cls, config, config_directory):
        if config.workload != FAKE:
            return None
        params = tuple(name for name in config.params if name != "size")
        return ConfiguredVariants(
            [FakeVariant(FAKE, FAKE, "run", name, params, Path(__file__)) for name in config.impl],
            {FAKE: ["size"]},
        )

    def build_request(self):
        return {"kind": FAKE, "settings": dict(self.settings)}

    def get_size(self):
        return Size(PROBLEM_BYTES, None, None)


class FakeExecutor(Executor):
    declared_capabilities = Capability.CONCURRENT
    machine: FakeMachine

    def _run_check(self):
        traits = CallTraits(self.point.threads, self.point.threads > 1, False, 0)
        if not self.machine.is_correct(self):
            failure = Reason.WRONG_RESULT.make_note(detail="the fake result differs")
            return CheckResult(Verdict.FAILED, failure, traits, team_size=traits.team_size)
        return CheckResult(Verdict.PASSED, traits=traits, team_size=traits.team_size)

    def sample(self, request, libraries=()):
        machine = self.machine
        call_seconds = machine.time_call(self)
        calibration = Calibration([CoreCalibration(3e9, machine.get_core_pace(self), 0)])
        calls = max(1, int(request.seconds / call_seconds))
        seconds = calls * call_seconds
        machine.clock_seconds += WORKER_START_SECONDS + seconds
        machine.rounds.append(self)
        machine.requests.append(request)
        calibrations, faulted_bytes = (calibration, calibration), machine.get_faulted_bytes(self)
        return SampleReply([seconds], calls, seconds, *calibrations, [], None, faulted_bytes)


def install_fake_executor(monkeypatch):
    """Register the fake subject and a simulated clock, and return a new FakeMachine."""
    machine = FakeMachine()
    for module in (plan, variants):
        monkeypatch.setattr(module, "PROBLEM_TYPES", [FakeProblem, *PROBLEM_TYPES])
    monkeypatch.setitem(EXECUTORS, FakeVariant, FakeExecutor)
    monkeypatch.setattr(FakeExecutor, "machine", machine, raising=False)

    def read_clock():
        return machine.clock_seconds

    monkeypatch.setattr(timing, "time", SimpleNamespace(time=read_clock, monotonic=read_clock))
    return machine
