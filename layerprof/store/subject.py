"""The kinds of code that layerprof measures."""

from enum import StrEnum


class Subject(StrEnum):
    """The value of the column `subject`. Analyses test its traits, not its members."""

    KERNEL = "kernel"  # a variant of a layer or a workload, on the CPU
    PROGRAM = "program"  # a command of `[commands]`
    PYTHON = "python"  # a Python callable
    TORCH = "torch"  # a layer of a PyTorch model that is timed alone, or a variant of it
    MODEL = "model"  # a pass through a whole PyTorch model, or through a variant of it
    CUDA = "cuda"  # a variant of a layer or a workload, on a GPU
    FAKE = "fake"  # synthetic measurements, for tests

    @property
    def runs_on_gpu(self) -> bool:
        """Whether the host thread only waits for a GPU."""
        return self is Subject.CUDA

    @property
    def is_whole_program(self) -> bool:
        """Whether each call is a new process, timed from start to exit."""
        return self is Subject.PROGRAM

    @property
    def declares_buffers(self) -> bool:
        """Whether the code declares its buffers, which the result check compares."""
        return self in (Subject.KERNEL, Subject.CUDA, Subject.FAKE)

    @property
    def is_torch_model(self) -> bool:
        """Whether the point belongs to a sweep that times a PyTorch model's layers alone."""
        return self is Subject.TORCH

    @property
    def is_whole_model(self) -> bool:
        """Whether each call is a pass through a PyTorch model, which is divided into layers."""
        return self is Subject.MODEL

    @property
    def is_prebuilt(self) -> bool:
        """Whether layerprof compiled none of the measured code."""
        return self in (Subject.PROGRAM, Subject.PYTHON, Subject.MODEL)
