"""What can be done with a point. Executors declare capabilities, and sources require them."""

from enum import Flag, auto


class Capability(Flag):
    NONE = 0
    HOST_CPU = auto()  # the work runs on the CPU
    DEVICE = auto()  # the work runs on a GPU
    IN_WORKER = auto()  # the worker's own threads do the work, so its counters measure the call
    CHILD_PROCESS = auto()  # the call is a process tree that the worker starts
    CONCURRENT = auto()  # several points may run at once, since they share no files
    ALTER_ARITHMETIC = auto()  # a trial may flush denormals, since its results are discarded
    RECOMPILE = auto()  # its source can be compiled with instrumentation
    OBSERVE = auto()  # the observer can record its OpenMP events
    SAMPLE = auto()  # its instruction addresses can be sampled
    EMULATE = auto()  # it can run under Valgrind
    TIME_PARTS = auto()  # it is a training step whose layers can be timed separately
    MARK_SEGMENTS = auto()  # its call can mark the modules and operators of a PyTorch model
    LIBRARY_ONLY = auto()  # all its machine code is a framework's, so no counts are kept by line
