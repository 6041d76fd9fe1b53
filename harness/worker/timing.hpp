#pragma once

// The timing loop that every measurement uses.

#include <chrono>
#include <vector>

#include "harness/workloads/workload.hpp"

namespace layerprof {

inline double read_clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Returns the total seconds of `calls` consecutive calls.
double time_calls(const call_t& call, size_t calls);

// Subtracts `seconds` from the time of the current call, which spent them on the harness's work.
void exclude_from_timing(double seconds);

struct timed_call_t {
  call_t call;
  call_t prepare;  // optional; runs before every call, and is not timed
};

// Runs warm-up calls, and returns the number of calls per sample that makes the clock overhead
// negligible. `expected_seconds` estimates a call's steady-state time, since the first call may be
// unrepresentative.
size_t warm_up(const timed_call_t& timed_call, double expected_seconds);

// Takes samples of `calls` calls each for about `seconds`, and returns their durations. There is at
// least one sample.
std::vector<double> take_samples(const timed_call_t& timed_call, size_t calls, double seconds);

// Waits up to 0.3 s until the process is idle. A library's pool threads spin for a while after they
// start.
void wait_for_idle_threads();

}  // namespace layerprof
