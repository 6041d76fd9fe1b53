#pragma once

#include <sys/types.h>

#include "harness/counters/source.hpp"

namespace layerprof {

// Returns whether the processor has several core types, each with a separate PMU.
bool is_hybrid_cpu();

// Counts `events` on `thread` of this process and on the threads that it creates afterwards. Unlike
// other sources, the result may be read from any thread, even after those threads exit.
std::unique_ptr<counter_source_t> open_inherited_counters(const events_t& events, pid_t thread);

}  // namespace layerprof
