"""The time of each layer's functions within a training step."""

import statistics

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import NATIVE
from layerprof.store.rows import PartRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sampling import compute_budget
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.replies import PartsReply
from layerprof.worker.process import WorkerError


class StepParts(Source):
    """Fills parts.csv."""

    stage = Stage.PROFILE
    requires = Capability.TIME_PARTS
    fills = ("ET",)  # of parts.csv

    def measure(self, executor: Executor, result: PointResult) -> None:
        request = {"seconds": compute_budget(self.plan) / 2, "warm_up": result.needs_warm_up}
        try:
            raw_reply = executor.send_request(NATIVE, "parts", request, call_count=3)
        except WorkerError as error:
            result.add_note(error.to_gap_note().for_columns(label="times by layer"))
            return
        result.parts = [
            PartRow(
                layer=part.layer,
                layer_type=part.layer_type,
                function=part.function,
                ET=statistics.median(part.seconds),
            )
            for part in PartsReply.model_validate(raw_reply).parts
        ]
