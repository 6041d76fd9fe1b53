#pragma once

// A model of libgomp's memory accesses. libgomp is not instrumented, but in every parallel region
// its data competes for the cache and moves between cores. The line counts are those that
// benchmarks/memory/runtime_lines.py measures in a team of four threads.

#include <array>

#include "harness/memory/access.hpp"

namespace layerprof::libgomp_model {

// Lines that are private to one thread, or are never written.
inline constexpr size_t primary_private_lines = 37, worker_private_lines = 8;
// Lines that the primary thread writes and the worker threads read.
inline constexpr size_t team_dispatch_lines = 3, worker_dispatch_lines = 3;
// Lines that every thread that uses them writes.
inline constexpr size_t team_barrier_lines = 2, worker_signal_lines = 1;

inline constexpr size_t lines_per_team =
    primary_private_lines + team_dispatch_lines + team_barrier_lines;
inline constexpr size_t lines_per_worker =
    worker_private_lines + worker_dispatch_lines + worker_signal_lines;
inline constexpr size_t max_line_bytes = 256, page_bytes = 4096;
inline constexpr size_t max_lines = lines_per_team + max_simulated_threads * lines_per_worker;

// Occupies complete pages, so that no other data shares them.
alignas(page_bytes) inline std::array<char, (max_lines * max_line_bytes / page_bytes + 1) *
                                                page_bytes> data;

// Calls visit(first_line, line_count, kind) for each access of `thread` in one parallel region.
template <class Visit>
void for_each_access(size_t thread, size_t team_size, Visit visit) {
  using enum access_kind_t;
  const access_kind_t dispatch_kind = thread == 0 ? write : read;
  if (thread == 0) visit(0, primary_private_lines, read);
  visit(primary_private_lines, team_dispatch_lines, dispatch_kind);
  visit(primary_private_lines + team_dispatch_lines, team_barrier_lines, write);
  for (size_t worker = 1; worker < team_size; ++worker) {
    if (thread != 0 && thread != worker) continue;
    const size_t first_line = lines_per_team + (worker - 1) * lines_per_worker;
    if (thread == worker) visit(first_line, worker_private_lines, read);
    visit(first_line + worker_private_lines, worker_dispatch_lines, dispatch_kind);
    visit(first_line + worker_private_lines + worker_dispatch_lines, worker_signal_lines, write);
  }
}

}  // namespace layerprof::libgomp_model
