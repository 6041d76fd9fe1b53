"""The sources of all measurements other than the timed rounds."""

from layerprof.sweep.source import Source
from layerprof.sweep.sources.cycles import EstimatedCycles
from layerprof.sweep.sources.device import DeviceProfile
from layerprof.sweep.sources.device_counts import DeviceCounts
from layerprof.sweep.sources.device_races import DeviceRaceCheck
from layerprof.sweep.sources.instructions import Instructions
from layerprof.sweep.sources.model.counts import LayerCounters
from layerprof.sweep.sources.model.times import LayerTimes
from layerprof.sweep.sources.openmp import OpenMPProfile
from layerprof.sweep.sources.parts import StepParts
from layerprof.sweep.sources.peaks import Peaks
from layerprof.sweep.sources.program import ProgramThreads
from layerprof.sweep.sources.projection import Latencies, Projection
from layerprof.sweep.sources.races import RaceCheck
from layerprof.sweep.sources.samples import TimeSamples
from layerprof.sweep.sources.simulated import SimulatedMisses
from layerprof.sweep.sources.trace import MemoryTrace
from layerprof.sweep.sources.translated import TranslatedCounts

# Within a stage, sources run in this order unless their `reads` and `fills` require another.
SOURCES: tuple[type[Source], ...] = (
    RaceCheck,
    DeviceRaceCheck,
    StepParts,
    LayerTimes,
    ProgramThreads,
    OpenMPProfile,
    TimeSamples,
    EstimatedCycles,
    LayerCounters,
    Peaks,
    DeviceProfile,
    DeviceCounts,
    Latencies,
    TranslatedCounts,
    Instructions,
    SimulatedMisses,
    Projection,
    MemoryTrace,
)
