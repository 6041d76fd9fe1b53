#pragma once

// Communication costs of the current OpenMP team, in seconds.

#include <cstddef>

namespace layerprof {

struct line_costs_t {
  // The time to transfer a cache line between two cores. A team of one thread cannot measure that,
  // and reports the memory latency, which is similar.
  double latency;
  double stream_time;  // the time per line of a sequential update of uncached memory
};

// `uncached_bytes` is a buffer size that exceeds all caches.
line_costs_t measure_line_costs(std::size_t uncached_bytes);

// Returns the duration of an empty parallel region.
double measure_region_latency();

}  // namespace layerprof
