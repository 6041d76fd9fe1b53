#pragma once

// The observer is a preloaded library that monitors all threads of a process, with one probe at a
// time. It adds overhead, so it is never loaded into a worker that times a kernel.

#include <cstddef>
#include <span>

namespace layerprof {

// The library exports this as `layerprof_observer`.
struct observer_t {
  void (*start)(const char* probe);  // the probe starts paused
  void (*set_running)(bool running);
  const char* (*finish)();  // returns the probe's reply as JSON text

  // Writes the "openmp" probe's totals so far, for as many threads as fit in `totals`: the number
  // of regions, and the seconds of work, at barriers, at locks, and in forks and joins. Only the
  // thread that opens the regions may call it.
  void (*read_thread_totals)(std::span<double> totals);
  static constexpr std::size_t thread_total_count = 5;
};

}  // namespace layerprof
