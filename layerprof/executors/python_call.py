"""Runs a user's Python function, and checks it against the first one of the sweep."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from layerprof.config.pickled import Function
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.in_worker import (
    SLOW_FIRST_CALL_FACTOR,
    SLOW_FIRST_CALL_MARGIN_SECONDS,
    CheckedCall,
    CheckOptions,
    StateNotRestored,
)
from layerprof.executors.python_worker import PythonExecutor
from layerprof.executors.repetition import (
    REFUSAL_FACTOR,
    RESET_FACTOR,
    CallPair,
    RefusedCall,
    confirm_difference,
)
from layerprof.executors.traits import CallTraits
from layerprof.plan.subjects.callable import CallableProblem, CallableVariant
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import PythonCallError, WorkerError
from layerprof.worker.replies import CheckReply

REBUILD = CheckOptions(restore_by_set_up=True, rebuilds_call=True)
UNCHECKED_ADVICE = "if it is meant to differ, list it in `unchecked`"


class FirstCall(NamedTuple):
    """What a worker observed of its first call."""

    awaits_result: bool  # its result is lazy or asynchronous
    has_iterator: bool  # it can reach a finite iterator or an input stream
    holds_compiled_code: bool  # `setup` returns an object that may compile in its first call
    unfinished_work: str  # why its work cannot be waited for, or ""
    written_file: str  # the quoted name of a file that it wrote, or ""


class Comparison(NamedTuple):
    """A call's result beside the reference's. It agrees if both fields are empty."""

    failure: str = ""
    not_compared: str = ""


class CallableExecutor(PythonExecutor):
    """It lacks ALTER_ARITHMETIC, because the function may store its results outside the worker.

    worker/python/inspection.py has the methods that `_inspect` calls.
    """

    has_reference = False  # the worker's C++ check has none

    def _build_call(self) -> tuple[dict[str, Any], dict[str, Any]]:
        problem, variant = self.point.problem, self.point.variants[0]
        assert isinstance(problem, CallableProblem) and isinstance(variant, CallableVariant)
        limits = self.plan.config.tolerance
        return problem.build_request(), self._describe_function(variant.callable) | {
            "tolerance": limits and (limits.relative, limits.absolute)
        }

    def _describe_function(self, function: Function) -> dict[str, Any]:
        """Return the request that binds `function` to this point's arguments."""
        problem = self.point.problem
        assert isinstance(problem, CallableProblem)
        # The reference may take a parameter that this point's function does not.
        values = {name: choices[0] for name, choices in self.plan.config.params.items()}
        values |= {**dict(problem.settings), **dict(self.point.params)}
        values["threads"] = self.point.threads

        def bind_arguments(function: Function) -> dict[str, Any]:
            # Few functions that take **kwargs expect `threads`, so it must be a named parameter.
            arguments = {
                name: value
                for name, value in values.items()
                if name in function.keyword_parameters
                or (function.has_parameter(name) and name != "threads")
            }
            pickle_path = self.pool.fork_servers.add_pickle(function.pickled)
            return {"pickle": pickle_path, "arguments": arguments}

        return bind_arguments(function) | {
            "takes": None if function.has_var_keyword else function.keyword_parameters,
            "setup": problem.setup and bind_arguments(problem.setup),
        }

    def _inspect(self, method: str, options: CheckOptions, **parameters: object) -> Any:
        arguments = {"trial": method, "parameters": parameters}
        return self._send_check_request("check", arguments, options)["value"]

    def _describe_first_call(self, options: CheckOptions) -> FirstCall:
        return FirstCall(**self._inspect("describe_first_call", options))

    def _check_later_calls(self, first: CheckReply, options: CheckOptions) -> list[CheckedCall]:
        first_call = self._describe_first_call(options)
        if first_call.unfinished_work:
            raise RefusedCall(Reason.UNFINISHED_WORK, detail=first_call.unfinished_work)
        if first_call.written_file:
            self._refuse_saved_work(first.seconds, first_call.written_file, options)
        if options.rebuilds_call:
            return super()._check_later_calls(first, options)
        if first_call.has_iterator:
            raise StateNotRestored(REBUILD)
        try:
            return super()._check_later_calls(first, options)
        except PythonCallError:
            raise StateNotRestored(REBUILD) from None

    def _refuse_saved_work(self, first_seconds: float, file: str, options: CheckOptions) -> None:
        """Raise RefusedCall if a new process finds `file`, and skips the first call's work."""
        if first_seconds < SLOW_FIRST_CALL_MARGIN_SECONDS:
            return
        is_computed = self._inspect("follows_input", options)  # so the file may be a JIT's cache
        pair = CallPair(first_seconds, self._check_call("first", options).reply.seconds)
        is_written_once = not self._describe_first_call(options).written_file
        if is_written_once and not is_computed and pair.differs_by(SLOW_FIRST_CALL_FACTOR):
            advice = f"make the call remove or ignore {file}"
            raise RefusedCall(Reason.SAVED_WORK, **pair.format_times(), advice=advice)

    def _check_repetition(
        self, calls: list[CheckedCall], traits: CallTraits, options: CheckOptions
    ) -> CheckResult:
        first_call = self._describe_first_call(options)
        is_repeated = options.rebuilds_call or self._inspect("is_repeated", options)
        if not is_repeated and self._inspect("is_repeated_after_rebuild", options):
            raise StateNotRestored(REBUILD)
        traits = self._measure_warm_up(calls, traits, options)
        traits = traits._replace(awaits_result=first_call.awaits_result)

        comparison = self._compare_result(options)
        if comparison.failure:
            self.pool.stop_workers()
            failure = Reason.WRONG_CALL_RESULT.make_note(detail=comparison.failure)
            return CheckResult(Verdict.FAILED, failure, traits, team_size=traits.team_size)
        first = calls[0].reply
        may_reuse_work = CallPair(first.seconds, traits.expected_seconds).differs_by(RESET_FACTOR)
        if (
            may_reuse_work
            and not options.rebuilds_call
            and (pair := self._find_cached_work(first_call, options))
        ):
            raise RefusedCall(Reason.CACHED_WORK, **pair.format_times())

        calls = [CheckedCall("first", dataclasses.replace(first, is_compared=True))]
        result = self._build_check_result(calls, traits)
        if not comparison.not_compared:
            return result
        note = Reason.NOT_COMPARED.make_note(reason=comparison.not_compared)
        return dataclasses.replace(
            result, verdict=Verdict.NOTHING_TO_CHECK, notes=(note, *result.notes)
        )

    def _compare_result(self, options: CheckOptions) -> Comparison:
        config, impl = self.plan.config, self.point.impl
        checked_names = [name for name in config.callables if name not in config.unchecked]
        if impl not in checked_names:
            return Comparison(not_compared="`unchecked` lists it")
        if len(checked_names) == 1:
            return Comparison(not_compared="there is no other callable to compare it with")
        name = checked_names[0]
        reference = self._describe_function(config.callables[name]) | {"name": name}
        # The reference is its own reference only at the first values of its settings.
        is_reference = impl == name and reference["arguments"] == self._build_call()[1]["arguments"]
        try:
            comparison = Comparison(
                **self._inspect(
                    "compare_with_reference", options, reference=None if is_reference else reference
                )
            )
        except WorkerError as error:
            self._check_calls(options)  # the error has stopped the worker
            return Comparison(not_compared=f"the comparison with {name} failed: {error}")
        if failure := comparison.failure:
            return Comparison(f"compared with {name}, {failure}; {UNCHECKED_ADVICE}")
        return comparison

    def _find_cached_work(self, first_call: FirstCall, options: CheckOptions) -> CallPair | None:
        """Tell one-time set-up from a cache, for a call that is far slower the first time.

        Raises StateNotRestored if rebuilding the call clears the cache. Returns the times with and
        without a cache that it does not clear.
        """

        def confirm_reuse(change: str) -> CallPair | None:
            def time_pair(trial: int) -> CallPair:
                parameters = {"change": change, "trial": trial}
                return CallPair(**self._inspect("time_call_pair", options, **parameters))

            return confirm_difference(time_pair, RESET_FACTOR)

        with contextlib.suppress(WorkerError):  # the other input may be invalid
            pair = confirm_reuse("input")
            may_recall_result = pair or not self._inspect("follows_input", options)
            if may_recall_result and not first_call.holds_compiled_code and confirm_reuse("set_up"):
                raise StateNotRestored(REBUILD)
            if pair and pair.differs_by(REFUSAL_FACTOR):
                return pair
        return None

    def _derive_traits(self, calls: list[CheckedCall], options: CheckOptions) -> CallTraits:
        traits = super()._derive_traits(calls, options)
        # An idle team would be the worker's, not the function's, and would spin in its samples.
        return traits if traits.is_parallel else traits._replace(team_size=1)

    def _describe_set_up(self, first_call_seconds: float, traits: CallTraits) -> Iterator[Note]:
        yield from super()._describe_set_up(first_call_seconds, traits)
        if traits.rebuilds_call:
            yield Reason.REBUILT_CALL.make_note()
