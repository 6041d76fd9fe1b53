#include "harness/worker/calibration.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>

#include "harness/worker/timing.hpp"

namespace layerprof {
namespace {

// Takes the median, because an interrupt may delay one run.
template <class Work>
double time_median_of_three(const Work& work) {
  std::array<double, 3> durations{};
  for (double& seconds : durations) {
    const double start = read_clock_seconds();
    work();
    seconds = read_clock_seconds() - start;
  }
  std::ranges::sort(durations);
  return durations[1];
}

// Each add in a chain depends on the previous one, and has a latency of one cycle on every
// processor. The step is an opaque register value, because some processors fold chains of immediate
// adds.
template <size_t chains, int length>
[[gnu::noinline, gnu::aligned(64)]] void run_add_chains() {
  std::array<std::uint64_t, chains> sums{};
  std::uint64_t step = 1;
  asm volatile("" : "+r"(step));
#pragma GCC unroll 16
  for (int k = 0; k < length; ++k) {
#pragma GCC unroll 16
    for (std::uint64_t& sum : sums) {
      sum += step;
      asm volatile("" : "+r"(sum));
    }
  }
}

double read_task_run_queue_seconds(const std::string& task) {
  double running = 0, waiting = 0;  // nanoseconds
  std::ifstream("/proc/" + task + "/schedstat") >> running >> waiting;
  return 1e-9 * waiting;
}

thread_local double child_run_queue_seconds = 0;

}  // namespace

calibration_t calibrate_core() {
  constexpr int length = 1 << 15;
  constexpr int chains = 8;  // at least as many as a core has integer ALUs
  const double hz = length / time_median_of_three(run_add_chains<1, length>);
  return {hz, chains * length / time_median_of_three(run_add_chains<chains, length>) / hz};
}

double read_run_queue_seconds() {
  return read_task_run_queue_seconds("thread-self") + child_run_queue_seconds;
}

void add_child_run_queue_time(int child) {
  child_run_queue_seconds += read_task_run_queue_seconds(std::to_string(child));
}

double time_barrier(size_t threads) {
  constexpr int barriers = 16;
  double seconds = 0;
#pragma omp parallel num_threads(threads)
  {
    const double thread_seconds = time_median_of_three([] {
      for (int k = 0; k < barriers; ++k) {
#pragma omp barrier
      }
    });
    if (omp_get_thread_num() == 0) seconds = thread_seconds / barriers;
  }
  return seconds;
}

}  // namespace layerprof
