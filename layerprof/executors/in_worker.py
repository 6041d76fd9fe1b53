"""The check of subjects whose calls the worker process makes itself."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from layerprof.base.units import format_seconds
from layerprof.executors.base import Executor
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.launch import OBSERVED
from layerprof.executors.repetition import find_warm_up
from layerprof.executors.traits import CallTraits
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import Reply, WorkerError, WorkerTimeout
from layerprof.worker.replies import CheckReply, SampleReply, SampleRequest

# The input of a checked call: that of a fresh instance, the same again, or different values.
CheckInput = Literal["first", "same", "other"]

FAILURE_PREFIXES: dict[CheckInput, str] = {
    "first": "",
    "same": "on a second call, ",
    "other": "on a later call with other input, ",
}
NEVER_CALLED_REASON = "it has no such part, as when a first layer needs no gradient of its input"
# A first call that takes this many times as long as a later one does one-time set-up.
FIRST_CALL_SET_UP_FACTOR = 1.1
# A first call is reported as slow if it exceeds FACTOR * steady-state time + MARGIN_SECONDS.
SLOW_FIRST_CALL_FACTOR = 10
SLOW_FIRST_CALL_MARGIN_SECONDS = 0.01
# Longer calls get no warm-up. They warm the caches long before they end or, if oversubscribed,
# their threads evict each other's data anyway.
MAX_WARM_UP_CALL_SECONDS = 1
MAX_OVERSUBSCRIBED_WARM_UP_CALL_SECONDS = 0.05
STEADINESS_WINDOW_SECONDS = 0.007  # of the calls between two tests of whether times are steady


class CheckOptions(NamedTuple):
    restore_by_set_up: bool = False
    backend: str = ""
    rebuilds_call: bool = False


class StateNotRestored(Exception):
    """A call leaves state that changes the next call. The check must restart with `options`."""

    def __init__(self, options: CheckOptions) -> None:
        self.options = options


class CheckedCall(NamedTuple):
    input: CheckInput
    reply: CheckReply


class InWorkerExecutor(Executor):
    """Checks a first call in a fresh instance, and then whichever later calls the subject needs."""

    has_reference: ClassVar[bool] = True
    unchecked_reason: ClassVar[Reason]  # of the note on a call whose output was not compared

    def _run_check(self) -> CheckResult:
        options = CheckOptions()
        while True:
            try:
                return self._check_with(options)
            except StateNotRestored as error:
                options = error.options

    def _check_with(self, options: CheckOptions) -> CheckResult:
        calls = self._check_calls(options)
        if not calls[-1].reply.is_repeatable and not options.restore_by_set_up:
            raise StateNotRestored(options._replace(restore_by_set_up=True))
        if calls[0].reply.never_called:
            note = Reason.NEVER_CALLED.make_note(impl=self.point.impl, reason=NEVER_CALLED_REASON)
            return CheckResult(Verdict.INCOMPLETE, note)
        traits = self._derive_traits(calls, options)
        if calls[-1].reply.failure:
            return self._build_check_result(calls, traits)
        return self._check_repetition(calls, traits, options)

    def _check_repetition(
        self, calls: list[CheckedCall], traits: CallTraits, options: CheckOptions
    ) -> CheckResult:
        """Check that timed calls will do the work of `calls`, which passed. Users' code needs this.

        May raise StateNotRestored or RefusedCall.
        """
        return self._build_check_result(calls, traits)

    def _measure_warm_up(
        self, calls: list[CheckedCall], traits: CallTraits, options: CheckOptions
    ) -> CallTraits:
        """Continue `calls` in their worker until times are steady, and return updated `traits`."""
        if self.is_oversubscribed(traits):
            return traits
        arguments = SampleRequest(STEADINESS_WINDOW_SECONDS).to_arguments()
        arguments |= {"team_size": traits.team_size, "parallel": traits.is_parallel}

        def time_calls() -> list[float]:
            reply = self._send_check_request("sample", arguments, options)
            return SampleReply.from_reply(reply).sample_seconds

        first_times = [call.reply.seconds for call in calls]
        try:
            warm_up = find_warm_up(first_times, time_calls)
        except WorkerTimeout:
            raise
        except WorkerError:
            return traits  # the timing reports the error
        return traits._replace(
            expected_seconds=warm_up.steady_seconds,
            warm_up_calls=max(1, warm_up.call_count),
            has_slow_first_call=traits.has_slow_first_call or warm_up.call_count > 0,
        )

    def _check_calls(self, options: CheckOptions) -> list[CheckedCall]:
        """Return the checked calls. Only the last of them can have failed."""
        first = self._check_call("first", options)
        return [first, *self._check_later_calls(first.reply, options)]

    @abstractmethod
    def _check_later_calls(self, first: CheckReply, options: CheckOptions) -> list[CheckedCall]:
        """Check further calls of the instance whose `first` call was just checked."""

    def _check_call(
        self, check_input: CheckInput, options: CheckOptions, first: CheckReply | None = None
    ) -> CheckedCall:
        """Check a call of the instance that made the `first` call, or else of a fresh instance."""
        is_fresh = first is None
        if is_fresh and not self.point.is_builtin:
            self.pool.stop_workers()  # state from an earlier call, even in a static, must be gone
        tolerance = self.plan.config.tolerance
        arguments = {
            "input": check_input,
            # A built-in variant keeps no state, and its outputs are poisoned, so its points share
            # one instance.
            "fresh": is_fresh and not self.point.is_builtin,
            "reference_directory": str(self.pool.reference_directory),
            "has_thread_pool": bool(first and first.has_thread_pool),
            "has_reference": self.has_reference,
            "tolerance": tolerance and tolerance.model_dump(),
        }
        reply = self._send_check_request("check", arguments, options, retry=is_fresh)
        return CheckedCall(check_input, CheckReply.from_reply(reply))

    def _send_check_request(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        options: CheckOptions,
        timeout_fraction: float = 1,
        retry: bool = False,
    ) -> Reply:
        """Send a request to the worker that makes the checked calls."""
        arguments = {**options._asdict(), "is_checked": True, **arguments}
        return self.send_request(OBSERVED, operation, arguments, timeout_fraction, retry)

    def _derive_traits(self, calls: list[CheckedCall], options: CheckOptions) -> CallTraits:
        replies = [call.reply for call in calls]
        first, later = replies[0], replies[:2][-1]
        max_team_size = max(reply.max_team_size for reply in replies)
        # Serial code keeps the worker's team size, since the idle threads explain its speedup.
        is_serial = max_team_size <= 1 and not later.uses_non_openmp_threads
        return CallTraits(
            team_size=first.team_size if is_serial else max(max_team_size, 1),
            is_parallel=max_team_size > 1,
            has_foreign_threads=later.uses_non_openmp_threads,
            expected_seconds=later.seconds,
            has_thread_pool=any(reply.has_thread_pool for reply in replies),
            restores_by_set_up=options.restore_by_set_up,
            has_slow_first_call=first.seconds > FIRST_CALL_SET_UP_FACTOR * later.seconds,
            backend=options.backend,
            rebuilds_call=options.rebuilds_call,
        )

    def _build_check_result(self, calls: list[CheckedCall], traits: CallTraits) -> CheckResult:
        first, last = calls[0].reply, calls[-1]
        failure, notes = None, []
        if last.reply.failure:
            self.pool.stop_workers()
            verdict = Verdict.FAILED
            detail = FAILURE_PREFIXES[last.input] + last.reply.failure
            failure = Reason.WRONG_RESULT.make_note(detail=detail)
        else:
            verdict = Verdict.PASSED if first.is_compared else Verdict.NOTHING_TO_CHECK
            notes = [] if first.is_compared else [self.unchecked_reason.make_note()]
            notes += [*self._describe_team(traits), *self._describe_set_up(first.seconds, traits)]
        max_seconds = (
            MAX_OVERSUBSCRIBED_WARM_UP_CALL_SECONDS
            if self.is_oversubscribed(traits)
            else MAX_WARM_UP_CALL_SECONDS
        )
        needs_warm_up = traits.expected_seconds < max_seconds or traits.has_slow_first_call
        return CheckResult(
            verdict,
            failure,
            traits,
            tuple(notes),
            first_call_seconds=first.seconds,
            needs_warm_up=needs_warm_up,
            may_omit_warm_up=needs_warm_up and self._is_first_call_steady(first.seconds, traits),
            team_size=traits.team_size,
            bytes_moved=first.bytes_moved or None,
        )

    def _is_first_call_steady(self, first_call_seconds: float, traits: CallTraits) -> bool:
        """Return whether the first call of a process is known to do no one-time computation."""
        return False

    def _describe_set_up(self, first_call_seconds: float, traits: CallTraits) -> Iterator[Note]:
        """Yield notes about work that ET does not include."""
        threshold = (
            SLOW_FIRST_CALL_FACTOR * traits.expected_seconds + SLOW_FIRST_CALL_MARGIN_SECONDS
        )
        if first_call_seconds > threshold:
            yield Reason.ONE_OFF_SET_UP.make_note(seconds=format_seconds(first_call_seconds))
