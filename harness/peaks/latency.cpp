#include "harness/peaks/latency.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <vector>

#include "harness/worker/timing.hpp"

namespace layerprof {
namespace {

constexpr int trial_count = 9;

template <class Work>
double time_median_iteration(int count, const Work& work) {
  std::vector<double> seconds;
  for (int k = 0; k < trial_count; ++k) {
    const double start = read_clock_seconds();
    work(count);
    seconds.push_back((read_clock_seconds() - start) / count);
  }
  std::ranges::sort(seconds);
  return seconds[trial_count / 2];
}

double measure_core_to_core_latency() {
  alignas(128) std::atomic<int> turn = 0;
  double seconds = 0;
#pragma omp parallel num_threads(2)
  {
    int next = omp_get_thread_num();
    const double thread_seconds = time_median_iteration(1000, [&](int count) {
      for (int k = 0; k < count; k += 2, next += 2) {
        while (turn.load() != next) continue;
        turn.store(next + 1);
      }
    });
    if (omp_get_thread_num() == 0) seconds = thread_seconds;
  }
  return seconds;
}

struct alignas(64) line_t {
  const line_t* volatile next;
};

// Chases pointers through lines that no cache holds, so each load depends on the previous one.
double measure_memory_latency(std::vector<line_t>& lines) {
  constexpr int count = 2000;
  std::vector<size_t> order(static_cast<size_t>(trial_count) * count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand(std::random_device()()));
  const size_t stride = lines.size() / 2 / order.size();
  for (size_t k = 0; k < order.size(); ++k) {
    lines[stride * order[k]].next = &lines[stride * order[(k + 1) % order.size()]];
  }
  // Writing the second half of the buffer evicts those lines.
  std::fill(lines.begin() + static_cast<std::ptrdiff_t>(lines.size() / 2), lines.end(), lines[0]);
  const line_t* volatile cursor = lines.data();
  return time_median_iteration(count, [&](int steps) {
    for (int k = 0; k < steps; ++k) cursor = cursor->next;
  });
}

}  // namespace

line_costs_t measure_line_costs(size_t uncached_bytes) {
  std::vector<line_t> lines(2 * uncached_bytes / sizeof(line_t));
  line_t* line = lines.data();
  const double stream_time =
      time_median_iteration(static_cast<int>(lines.size() / trial_count), [&](int count) {
        for (int k = 0; k < count; ++k, ++line) line->next = line->next;
      });
  return {
      omp_get_max_threads() > 1 ? measure_core_to_core_latency() : measure_memory_latency(lines),
      stream_time};
}

double measure_region_latency() {
  return time_median_iteration(200, [](int count) {
    for (int k = 0; k < count; ++k) {
#pragma omp parallel
      asm volatile("");
    }
  });
}

}  // namespace layerprof
