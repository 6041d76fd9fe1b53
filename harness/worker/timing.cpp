#include "harness/worker/timing.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "harness/worker/protocol.hpp"

namespace layerprof {
namespace {

constexpr double min_sample_seconds = 50e-6;  // about 1,000 times the cost of reading the clock
double excluded_seconds = 0;

// Calls with a `prepare` step are timed individually, so the clock overhead is subtracted from
// each.
double take_sample(const timed_call_t& timed_call, size_t calls) {
  if (!timed_call.prepare) return time_calls(timed_call.call, calls);
  double seconds = 0;
  for (size_t k = 0; k < calls; ++k) {
    timed_call.prepare();
    const double clock_cost = std::min(time_calls({}, 0), time_calls({}, 0));
    seconds += time_calls(timed_call.call, 1) - clock_cost;
  }
  return std::max(seconds, 1e-10 * static_cast<double>(calls));
}

}  // namespace

double time_calls(const call_t& call, size_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (size_t k = 0; k < calls; ++k) call();
  const auto end = std::chrono::steady_clock::now();
  exit_if_forked();
  return std::chrono::duration<double>(end - start).count() - std::exchange(excluded_seconds, 0);
}

void exclude_from_timing(double seconds) {
  excluded_seconds += seconds;
}

size_t warm_up(const timed_call_t& timed_call, double expected_seconds) {
  take_sample(timed_call, 1);
  if (expected_seconds > 100 * min_sample_seconds) return 1;
  const double start = read_clock_seconds();
  size_t calls = 1;
  while (take_sample(timed_call, calls) < min_sample_seconds) {
    if (timed_call.prepare && read_clock_seconds() - start > 10 * min_sample_seconds) break;
    calls *= 2;
  }
  return calls;
}

std::vector<double> take_samples(const timed_call_t& timed_call, size_t calls, double seconds) {
  std::vector<double> samples;
  const double start = read_clock_seconds();
  double elapsed = 0;
  do {
    samples.push_back(take_sample(timed_call, calls));
    elapsed = read_clock_seconds() - start;
  } while (elapsed + elapsed / static_cast<double>(2 * samples.size()) < seconds);
  return samples;
}

void wait_for_idle_threads() {
  // The kernel updates a running thread's CPU time once per tick.
  constexpr int poll_interval_us = 10'000;
  for (int attempt = 0; attempt < 30; ++attempt) {
    const std::clock_t cpu_time_before = std::clock();
    usleep(poll_interval_us);
    if (std::clock() - cpu_time_before < poll_interval_us / 10) return;
  }
}

}  // namespace layerprof
