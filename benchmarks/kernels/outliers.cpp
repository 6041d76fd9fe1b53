// Gives two threads the same arithmetic, in registers only, and sorts the slow calls by cause.
//
//   c++ -std=c++23 -O2 -march=native -fopenmp benchmarks/kernels/outliers.cpp -o build/outliers

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int call_count = 500, iterations = 300'000, calls_between_pauses = 10;
constexpr int pause_microseconds = 30'000;  // long enough for an idle worker to sleep
constexpr double outlier_factor = 1.5;

struct call_t {
  double seconds;
  std::array<double, 2> cpu_seconds;
  std::array<int, 2> cpus;
};

double read_thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Has enough independent sums to fill the core's units, so another hardware thread slows it.
void run_arithmetic() {
  volatile float factor = 0.5;
  std::array<float, 192> sums{};
  for (int i = 0; i < iterations; ++i) {
    const float value = factor;
#pragma GCC unroll 48
    for (float& sum : sums) sum = sum * value + value;
  }
  factor = *std::ranges::max_element(sums);
}

call_t time_call() {
  call_t call{};
  const double start = omp_get_wtime();
#pragma omp parallel num_threads(2)
  {
    const int thread = omp_get_thread_num();
    const double cpu_start = read_thread_cpu_seconds();
    call.cpus[thread] = sched_getcpu();
    run_arithmetic();
    call.cpu_seconds[thread] = read_thread_cpu_seconds() - cpu_start;
  }
  call.seconds = omp_get_wtime() - start;
  return call;
}

std::string classify_call(const call_t& call, double min_seconds) {
  if (call.seconds < outlier_factor * min_seconds) return "normal";
  if (call.cpus[0] == call.cpus[1]) return "both threads on one CPU";
  const auto [fast, slow] = std::ranges::minmax(call.cpu_seconds);
  if (slow < 0.85 * call.seconds) return "a thread late or preempted";
  return fast < 0.8 * slow ? "one core slow" : "both cores slow";
}

}  // namespace

int main() {
  std::vector<call_t> calls;
  for (int i = 0; i < call_count; ++i) {
    if (i % calls_between_pauses == 0) usleep(pause_microseconds);
    calls.push_back(time_call());
  }
  const double min_seconds = std::ranges::min(calls, {}, &call_t::seconds).seconds;
  std::map<std::string, int> counts;
  for (const call_t& call : calls) ++counts[classify_call(call, min_seconds)];
  std::printf("The fastest call took %.2f ms; a slow one takes %.1f times as long.\n",
              min_seconds * 1e3, outlier_factor);
  for (const auto& [cause, count] : counts) std::printf("%4d %s\n", count, cause.c_str());
}
