"""Runs a C++ kernel: a built-in layer, or a variant or workload from a user's file."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from layerprof.executors.base import FingerprintInputs
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult
from layerprof.executors.in_worker import (
    CheckedCall,
    CheckOptions,
    InWorkerExecutor,
    StateNotRestored,
)
from layerprof.executors.launch import WorkerSpec
from layerprof.executors.repetition import (
    REFUSAL_FACTOR,
    RESET_FACTOR,
    CallPair,
    RefusedCall,
    confirm_difference,
)
from layerprof.executors.traits import CallTraits
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.columns import STEP
from layerprof.store.notes import Note, Reason
from layerprof.toolchain.libraries import find_runtime_dependencies
from layerprof.worker.catalog import CNN
from layerprof.worker.process import Reply, WorkerError
from layerprof.worker.replies import CheckReply

# The timeout of a call on changed integers is SECONDS + FACTOR * the first call's time.
TRIAL_TIMEOUT_SECONDS = 3
TRIAL_TIMEOUT_FACTOR = 10
# The set-up of a smaller problem takes less time than starting its worker.
MIN_SHARED_SET_UP_BYTES = 2**24
# A first call is steady if it takes at most this many times as long as the later calls.
STEADY_FIRST_CALL_FACTOR = 1.02


class KernelExecutor(InWorkerExecutor):
    declared_capabilities = (
        Capability.HOST_CPU
        | Capability.IN_WORKER
        | Capability.CONCURRENT
        | Capability.ALTER_ARITHMETIC
        | Capability.RECOMPILE
        | Capability.OBSERVE
        | Capability.SAMPLE
        | Capability.EMULATE
    )
    unchecked_reason = Reason.NOTHING_CHECKED

    @property
    def capabilities(self) -> Capability:
        is_step = self.point.problem.get_columns()["function"] == STEP
        return self.declared_capabilities | (Capability.TIME_PARTS if is_step else Capability.NONE)

    @property
    def shares_set_up_between_rounds(self) -> bool:
        # A user's code may keep its data anywhere, so only a new process moves all of it.
        memory = self.plan.sizes[self.point.problem].memory
        return self.point.is_builtin and self._is_layer and memory >= MIN_SHARED_SET_UP_BYTES

    def get_skip_reason(self) -> Note | None:
        if self.point.variants:
            return None
        problem_name = self.point.problem.get_columns()["full_name"]
        return Reason.NO_VARIANT.make_note(problem=problem_name, impl=self.point.impl)

    @classmethod
    def list_fingerprint_inputs(cls, plan: Plan, points: Sequence[Point]) -> FingerprintInputs:
        builds = {build for point in points for build in point.builds}
        binaries = {build.libomp for build in builds if build.libomp}
        for library in {build.library for build in builds if build.may_query_cpu_count}:
            binaries.update(find_runtime_dependencies(library))
        # A library's name is a digest of everything that it was compiled from.
        return FingerprintInputs(sorted({build.library.name for build in builds}), binaries)

    def run_emulated(self, spec: WorkerSpec, arguments: Mapping[str, Any]) -> None:
        self.send_request(spec, "instructions", arguments)

    def _check_later_calls(self, first: CheckReply, options: CheckOptions) -> list[CheckedCall]:
        # The project's tests check the later calls of built-in variants.
        if self.point.is_builtin or first.never_called or first.failure:
            return []
        return [self._check_call("other" if self._is_layer else "same", options, first)]

    @property
    def _is_layer(self) -> bool:
        return bool(self.point.problem.build_request()["kind"] == CNN)

    def _check_repetition(
        self, calls: list[CheckedCall], traits: CallTraits, options: CheckOptions
    ) -> CheckResult:
        if self.point.is_builtin:
            return self._build_check_result(calls, traits)
        first = calls[0].reply
        traits = self._measure_warm_up(calls, traits, options)
        first_and_steady = CallPair(first.seconds, traits.expected_seconds)
        may_reuse_work = first_and_steady.differs_by(RESET_FACTOR)
        if not self._is_layer:
            stale_call = self._find_stale_call(first, options, with_integers=False)
            if may_reuse_work and not stale_call:
                self._require_no_drift(first, options)
                stale_call = self._find_stale_call(first, options, with_integers=True)
            if stale_call:
                return self._build_check_result([*calls, stale_call], traits)
        if first_and_steady.differs_by(REFUSAL_FACTOR) and (
            pair := self._confirm_reuse("input", REFUSAL_FACTOR, first, options)
        ):
            raise RefusedCall(Reason.CACHED_WORK, **pair.format_times())
        return self._build_check_result(calls, traits)

    def _require_no_drift(self, first: CheckReply, options: CheckOptions) -> None:
        """Raise StateNotRestored if a call is faster for what an earlier call left in a member."""
        may_drift = Capability.HOST_CPU in self.capabilities and not options.restore_by_set_up
        if may_drift and self._confirm_reuse("set_up", RESET_FACTOR, first, options):
            raise StateNotRestored(options._replace(restore_by_set_up=True))

    def _confirm_reuse(
        self, change: str, factor: float, first: CheckReply, options: CheckOptions
    ) -> CallPair | None:
        """Compare calls after a `change` with their repetitions. No team has to be woken."""
        arguments = {"change": change, "threads": 1}

        def time_pair(trial: int) -> CallPair:
            return CallPair(**self._send_trial("time_repeated_call", arguments, first, options))

        with contextlib.suppress(WorkerError):
            return confirm_difference(time_pair, factor)
        return None

    def _find_stale_call(
        self, first: CheckReply, options: CheckOptions, with_integers: bool
    ) -> CheckedCall | None:
        """Return a call on other input that fails because of state from earlier calls.

        A workload may require the input that set_up() gave it. A failure therefore counts only if
        the variant is correct on other input in a fresh instance. A variant may also analyze its
        indices once, so changed integers count only if they leave the whole result unchanged.
        """

        def advance_input(compare_results: bool) -> Reply:
            arguments = {"compare_results": compare_results}
            return self._send_trial("advance_input", arguments, first, options)

        with contextlib.suppress(WorkerError):
            if with_integers and not advance_input(True)["is_result_unchanged"]:
                return None
            if not (other := self._check_call("other", options, first)).reply.failure:
                return None
            self.pool.stop_workers()
            if with_integers:
                advance_input(False)
            return None if self._check_call("other", options, first).reply.failure else other
        return None

    def _send_trial(
        self, trial: str, arguments: Mapping[str, Any], first: CheckReply, options: CheckOptions
    ) -> Reply:
        """Send a request whose input may be invalid, and may therefore make a call hang."""
        timeout = TRIAL_TIMEOUT_SECONDS + TRIAL_TIMEOUT_FACTOR * first.seconds
        fraction = min(1, timeout / self.plan.config.timeout)
        return self._send_check_request("check", {"trial": trial, **arguments}, options, fraction)

    def _is_first_call_steady(self, first_call_seconds: float, traits: CallTraits) -> bool:
        max_seconds = STEADY_FIRST_CALL_FACTOR * traits.expected_seconds
        has_set_up = traits.has_slow_first_call or first_call_seconds > max_seconds
        return Capability.HOST_CPU in self.capabilities and not has_set_up

    def _describe_set_up(self, first_call_seconds: float, traits: CallTraits) -> Iterator[Note]:
        yield from super()._describe_set_up(first_call_seconds, traits)
        if traits.restores_by_set_up:
            yield Reason.SET_UP_AGAIN.make_note()
