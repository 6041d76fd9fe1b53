#pragma once

#include <cstddef>

namespace layerprof {

// The machine's current speed, measured with fixed calibration loops. It distinguishes a slow
// kernel from a slow machine.
struct calibration_t {
  // The measured clock frequency, which often differs from the reported one.
  double hz;
  // Drops while an SMT sibling, possibly in another VM, shares the core.
  double adds_per_cycle;
};

// Runs the calibration loops on the calling thread's core, which takes tens of microseconds.
calibration_t calibrate_core();

// Returns the total time for which the calling thread was runnable but waiting for a CPU.
double read_run_queue_seconds();

// Adds the run-queue time of the main thread of process `child` to read_run_queue_seconds(). The
// child must have exited and not yet been reaped.
void add_child_run_queue_time(int child);

// Returns the seconds per barrier in a team of `threads`, which depend on the distance between its
// cores.
double time_barrier(size_t threads);

}  // namespace layerprof
