#pragma once

#include <string>
#include <vector>

#include "harness/counters/source.hpp"

namespace layerprof {

struct counter_request_t {
  std::string source;
  events_t events;
  bool process_wide;  // covers all threads, so only thread 0 opens it
};

// The counts of one source on one thread, or the error that prevented them.
struct reading_t {
  counts_t counts;
  std::string error;
};

// Per-thread counters for the OpenMP team. They start paused.
class team_counters_t {
 public:
  // If `is_parallel` is false, only thread 0 counts, and the other threads are not woken.
  team_counters_t(const std::vector<counter_request_t>& requests, int team_size, bool is_parallel);

  void resume() const;
  void pause() const;

  // Returns the totals so far of the paused counters, indexed by thread, then by request.
  std::vector<std::vector<reading_t>> read() const;

  // Closes the counters, and returns the totals in the same order.
  std::vector<std::vector<reading_t>> finish() const;

 private:
  size_t request_count_;
  int team_size_;
  bool is_parallel_;
};

}  // namespace layerprof
