"""The closed set of reasons for a failed point or an empty cell, each with its remedy."""

import dataclasses
from enum import Enum
from typing import NamedTuple

SEPARATOR = " | "  # between the notes of a point, in the column `note`

_WRONG_RESULT_REMEDY = (
    "Fix the kernel before you tune it. If it fails only on several threads, give each its "
    "own copy of what they all write, or split the loop so that they write different elements."
)


@dataclasses.dataclass(frozen=True, eq=False)  # equal templates must not become enum aliases
class NoteTemplate:
    """The wording and the effect of a reason."""

    cause: str  # a format string, whose fields `Reason.make_note` fills in
    remedy: str = ""
    status: str = "ok"  # the resulting status of the point


class Reason(Enum):
    """The reason for a note. notes.csv stores the names, so a released member is never renamed."""

    # Why a point has no time. `explain` prints these remedies; later ones are part of the text.
    NO_VARIANT = NoteTemplate("{problem} has no variant {impl}", status="skipped")
    NO_SUCH_ISA = NoteTemplate("the node has no {isa}", status="skipped")
    NEVER_CALLED = NoteTemplate("the step never calls {impl}: {reason}", status="skipped")
    NO_LIBRARY = NoteTemplate(
        "{library} is not installed; `pip install {library}` adds it", status="skipped"
    )
    NO_NVCC = NoteTemplate(
        "nvcc was not found; install the CUDA toolkit, and put its bin directory on the PATH",
        status="skipped",
    )
    NO_DEVICE = NoteTemplate("there is no GPU that CUDA can use: {detail}", status="skipped")
    UNSUPPORTED_DEVICE = NoteTemplate(
        "nvcc {version} cannot compile for the {device} ({architecture}); install an older CUDA "
        "toolkit",
        status="skipped",
    )
    NOT_ON_DEVICE = NoteTemplate("layerprof cannot {verb} on a GPU", status="skipped")
    UNSUPPORTED_VARIANT = NoteTemplate(
        "{impl} does not work for this model: {detail}", status="skipped"
    )
    WRONG_RESULT = NoteTemplate("{detail}", _WRONG_RESULT_REMEDY, "wrong")
    WRONG_CALL_RESULT = NoteTemplate(
        "{detail}", "Fix the function, or set `tolerance` if it is an approximation.", "wrong"
    )
    WRONG_MODEL_RESULT = NoteTemplate(
        "{detail}", "Do not use this variant, or set `tolerance` to the error you accept.", "wrong"
    )
    RACE = NoteTemplate(
        "race on {tensor}: thread {other_thread} {other_action} {element} at {other_location} and "
        "thread {thread} {action} it at {location}, with nothing to order them",
        _WRONG_RESULT_REMEDY,
        "wrong",
    )
    STRAY_WRITE = NoteTemplate(
        "thread {thread} {action} at {location}", _WRONG_RESULT_REMEDY, "wrong"
    )
    DEVICE_FAULT = NoteTemplate(
        "compute-sanitizer found {detail}",
        "Check the kernel's bounds tests, and put a barrier between a write to shared memory and "
        "other threads' accesses to it.",
        "wrong",
    )
    CRASHED = NoteTemplate(
        "{detail}",
        "Check the code's indices and allocations at that size and thread count. Large local "
        "arrays may need `stack_size`.",
        "crashed",
    )
    RAISED = NoteTemplate(
        "{detail}",
        "Call the function yourself with that point's arguments, and fix it.",
        "crashed",
    )
    STACK_OVERFLOW = NoteTemplate(
        "{detail}",
        'Raise `stack_size`, as in stack_size = "64 MiB", or move large arrays to the heap. An '
        "array reduction puts a copy of the array on each thread's stack.",
        "crashed",
    )
    OUT_OF_MEMORY = NoteTemplate(
        "{detail}", "Look for memory that is allocated in a loop and never freed.", "crashed"
    )
    TIMEOUT = NoteTemplate(
        "{detail}",
        "Look for an infinite loop or a barrier that some threads skip. If it is only slow, raise "
        "`timeout`.",
        "timeout",
    )
    CHECK_FAILED = NoteTemplate(
        "`check` failed: {detail}",
        "Run the program and then `check` yourself, with that point's arguments and threads.",
        "wrong",
    )
    PREPARE_FAILED = NoteTemplate(
        "{detail}", "`prepare` must succeed every time, also before the first run.", "crashed"
    )
    BACKGROUND_TIMEOUT = NoteTemplate(
        "{detail}",
        "Start a server outside layerprof. If the work is only slow, raise `timeout`.",
        "timeout",
    )
    CACHED_WORK = NoteTemplate(
        "a call takes {first} on new input and {later} on the same input again, so timed calls "
        "would only read a cache",
        "Disable the cache, or clear it in the set-up.",
        "refused",
    )
    SAVED_WORK = NoteTemplate(
        "the first call took {first} and later ones {later}, even in a new process, so they reuse "
        "saved work; {advice}",
        "Remove the checkpoint or output file before each call.",
        "refused",
    )
    UNFINISHED_WORK = NoteTemplate(
        "{detail}", "Make the call wait for its work, and return a finite result.", "refused"
    )

    # Why a cell is empty.
    NOT_ASKED_FOR = NoteTemplate('counters = "time"')
    NO_COUNTER = NoteTemplate("{detail}")
    NOT_COUNTED_YET = NoteTemplate(
        "the run stopped before it counted them", "the same command resumes it"
    )
    NO_VALGRIND = NoteTemplate("there are no hardware counters, and {detail}")
    NO_SOURCE = NoteTemplate("only hardware counters give them for a program, and there are none")
    IN_PYTHON = NoteTemplate("only hardware counters give them for Python, and there are none")
    ON_DEVICE = NoteTemplate("the kernel runs on a GPU")
    NO_CUDA_TOOL = NoteTemplate("{tool} is not on the PATH", "the CUDA toolkit includes it")
    DEVICE_COUNTERS_FORBIDDEN = NoteTemplate(
        "NVIDIA's driver lets only administrators read the GPU's counters",
        "its option NVreg_RestrictProfilingToAdminUsers=0 allows all users",
    )
    NOT_WATCHED = NoteTemplate(
        "{fraction:.0%} of the CPU time is in processes that layerprof could not observe",
        "link the program dynamically, and let it exit normally",
    )
    NOT_SAMPLED = NoteTemplate("{detail}", "see `layerprof doctor`")
    LOW_COVERAGE = NoteTemplate(
        "samples cover only {fraction:.0%} of the CPU time, as when threads or processes are very "
        "short-lived, or the machine is busy"
    )
    ALTERS_RESULTS = NoteTemplate("{cause}; that could change the results in its files")
    NOT_PROJECTED = NoteTemplate("{detail}")
    FEW_ROUNDS = NoteTemplate("it had too few rounds", "set `budget` for more")
    OVERSUBSCRIBED_ROUNDS = NoteTemplate(
        "an oversubscribed point is timed only briefly", "set `budget` for more rounds"
    )
    OTHER_CODE = NoteTemplate("{fraction:.0%} of the time is in code of {library} that {reason}")
    TOO_LONG = NoteTemplate("the call is too long to {verb}", "raise timeout")
    NOT_FOLLOWED = NoteTemplate("layerprof's instrumentation does not support {construct}")
    REORDERED_LOOPS = NoteTemplate(
        "GCC reordered the loops at {location}, and the simulation follows the source",
        'flags = "-fno-loop-interchange -fno-loop-unroll-and-jam" keeps the order of the source',
    )
    UNSEEN_ACCESSES = NoteTemplate("layerprof cannot see {accesses}")
    PASS_FAILED = NoteTemplate("{detail}")
    COUNTS_LOST = NoteTemplate("{source} counts were lost: {detail}")
    NOT_CAPTURED = NoteTemplate("{detail}")
    ABOVE_THE_ROOF = NoteTemplate("the point is faster than the measured peak")
    TENSOR_CORES = NoteTemplate("the kernels use tensor cores, which the measured peak leaves out")

    # Other information about a point.
    NOTHING_CHECKED = NoteTemplate(
        "no result was checked, so the compiler may have removed the work",
        "list a written buffer in buffers(), or override check()",
    )
    ONLY_EXIT_STATUS = NoteTemplate("only the exit status was checked")
    BACKGROUND_WORK = NoteTemplate(
        "the program exits before its work ends; ET includes its background processes"
    )
    IDLE_BACKGROUND = NoteTemplate(
        "the program left {names} idle in the background, which was terminated after each run; "
        "ET includes nothing that it would have done later"
    )
    ONLY_NO_EXCEPTION = NoteTemplate("the call raised nothing, but its result was not checked")
    NOT_COMPARED = NoteTemplate("its result was not checked, because {reason}")
    REBUILT_CALL = NoteTemplate(
        "a call consumes or caches state, so `setup` runs again and the state is reset before each"
    )
    NO_DEBUG_INFO = NoteTemplate(
        "{library} has no line tables", "compile it with -g for times by line"
    )
    KERNEL_NOT_SAMPLED = NoteTemplate(
        "{fraction:.0%} of the CPU time is in the kernel, where this user cannot sample, so it has "
        "no line or caller",
        "`sudo sysctl kernel.perf_event_paranoid=1` allows it",
    )
    COORDINATOR_THREAD = NoteTemplate(
        "thread 0 only coordinates, so IC, misses, cycles, CPI and CT are the busiest thread's"
    )
    OWN_TEAM = NoteTemplate("the code chose a team of {size} itself, on the point's {cpus}")
    ONE_OFF_SET_UP = NoteTemplate("the first call took {seconds}; ET is that of later calls")
    SET_UP_AGAIN = NoteTemplate(
        "a call changes more than its updated buffers, so set_up() runs before each"
    )
    UNCOUNTED_CODE = NoteTemplate(
        "IC is inexact for {library}, which {reason} and takes {fraction:.0%} of the time"
    )
    FALSE_SHARING = NoteTemplate(
        "false sharing in {tensor} causes {fraction:.0%} of the simulated misses: threads "
        "{first} and {second} use different bytes of one cache line at {location}"
    )
    DYNAMIC_SCHEDULE = NoteTemplate(
        "work is scheduled dynamically, so its distribution over threads differs between real "
        "runs; the simulated threads are equally fast"
    )
    FLAGS_NOT_FOR_NVCC = NoteTemplate(
        "nvcc was not given {options} of `flags`", "put its options in `nvcc_flags`"
    )
    CRASH_SITE = NoteTemplate("in the simulation, {detail}")
    UNCLASSIFIED = NoteTemplate("{detail}")  # from results that store only the text

    @property
    def status(self) -> str:
        """The status of a point that fails for this reason, or "ok"."""
        return self.value.status

    @property
    def remedy(self) -> str:
        """What the user can do about it, or ""."""
        return self.value.remedy

    @classmethod
    def from_name(cls, name: str) -> "Reason":
        """Return the reason that notes.csv stores as `name`, or UNCLASSIFIED."""
        return cls.__members__.get(name.upper(), cls.UNCLASSIFIED)

    @classmethod
    def from_status(cls, status: str) -> "Reason":
        """Return the most general reason for a failure with `status`, or UNCLASSIFIED."""
        return next((reason for reason in cls if reason.status == status != "ok"), cls.UNCLASSIFIED)

    def make_note(self, **fields: object) -> "Note":
        """Return a note whose text is this reason's template, formatted with `fields`."""
        text = self.value.cause
        if self.remedy and self.status == "ok":
            text += f"; {self.remedy}"
        return Note(self, text.format(**fields))


class Note(NamedTuple):
    """One occurrence of a reason."""

    reason: Reason
    text: str
    columns: tuple[str, ...] = ()  # the columns that are empty for this reason

    @property
    def cause(self) -> str:
        """The text without the prefix that `for_columns` adds."""
        return self.text.split(": ", 1)[-1] if self.columns else self.text

    def for_columns(self, *columns: str, label: str = "") -> "Note":
        """Return this note as the reason why `columns` are empty. `label` abbreviates them."""
        prefix = f"no {label or ' or '.join(columns)}"
        if columns == ("race_check",):
            prefix = "the race check did not apply"
        return Note(self.reason, f"{prefix}: {self.text}", columns)
