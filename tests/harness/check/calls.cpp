// Variants that compute the correct result, each in a way that is difficult to run or to count.

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

[[gnu::noinline]] void throw_on_seven(size_t index) {
  if (index == 7) throw std::out_of_range("seven");
}

struct calls_t : workload_t {
  static constexpr size_t size = 2048;  // the two arrays fit in any L1
  size_t steps;
  std::vector<float> in, out;
  std::string failure_message;

  explicit calls_t(const settings_t& settings) : steps(settings.count("steps", 100)) {}
  work_t work() override { return {}; }
  void set_up() override {
    in.assign(size, 1);
    out.resize(size);
  }
  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in}, {"out", use_t::write, out}};
  }
  std::string check() override { return failure_message; }

  [[gnu::noinline]] void fill(size_t begin, size_t end) {
    for (size_t k = begin; k < end; ++k) {
      float value = in[k];
      for (size_t step = 0; step < steps; ++step) value = value * 0.75F + 1;  // the hot line
      out[k] = value;
    }
  }

  void baseline() { fill(0, size); }

  void team() {
#pragma omp parallel for
    for (size_t k = 0; k < size; k += 256) fill(k, k + 256);
  }

  void team_of_two() {
#pragma omp parallel for num_threads(2)
    for (size_t k = 0; k < size; k += 256) fill(k, k + 256);
  }

  void imbalanced() {
#pragma omp parallel for schedule(static, 7)
    for (size_t k = 0; k < size; k += 256) fill(k, k + 256);
  }

  void interleaved() {
#pragma omp parallel for schedule(static, 1)
    for (size_t k = 0; k < size; ++k) fill(k, k + 1);
  }

  void std_thread() {
    const std::jthread other([this] { fill(0, size / 2); });
    fill(size / 2, size);
  }

  // Reports through check() the CPU affinity and the environment that a library's thread pool would
  // see.
  void reports_pool() {
    cpu_set_t cpus;
    std::jthread([&] { sched_getaffinity(0, sizeof cpus, &cpus); }).join();
    failure_message = std::to_string(CPU_COUNT(&cpus)) + " CPUs";
    for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}) {
      const char* value = std::getenv(name);
      failure_message.append(" ").append(value != nullptr ? value : "unset");
    }
    baseline();
  }

  void catches() {
    for (size_t k = 0; k < 8; ++k) {
      try {
        throw_on_seven(k);
      } catch (const std::out_of_range&) {
        for (int pass = 0; pass < 10; ++pass) baseline();
      }
    }
  }

  void assembly() {
#ifdef __x86_64__
    size_t remaining = 100'000;
    asm volatile("1: nop; dec %0  # a comment; and no instruction\n jnz 1b" : "+r"(remaining));
#endif
    baseline();
  }

  void lazy() {
    if (static bool ready = false; !std::exchange(ready, true)) usleep(150'000);
    baseline();
  }

  void forks() {
    if (static bool forked = false; !std::exchange(forked, true)) fork();
    baseline();
  }

  static void fork_sleeping_child() {
    if (fork() != 0) return;
    sleep(100);
    _exit(0);
  }

  void leaves_a_child() {
    if (static bool has_forked = false; !std::exchange(has_forked, true)) fork_sleeping_child();
    baseline();
  }

  void forks_and_crashes() {
    fork_sleeping_child();
    std::raise(SIGSEGV);
  }

  void exhausts_memory() {
    const std::vector<char> allocation(size_t{128} << 20, 1);
    sleep(100 * allocation[static_cast<size_t>(in[0])]);
  }

  // Overflows the calling thread's stack. Thread 0 uses the main stack, and thread 1 an OpenMP
  // stack.
  [[gnu::noinline]] static void use_stack() {
    std::array<volatile char, (size_t{24} << 20)> frame;
    for (size_t k = frame.size(); k > 0; k -= 4096) frame[k - 1] = 1;
  }

  template <int Thread>
  void deep() {
#pragma omp parallel
    if (omp_get_thread_num() == Thread) use_stack();
    baseline();
  }
};

// A call sorts its input in place. Unless the input is restored, the next insertion sort makes only
// one pass.
struct sorting_t : workload_t {
  static constexpr int size = 400;
  std::vector<int> keys;

  explicit sorting_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override {
    keys.resize(size);
    std::iota(keys.rbegin(), keys.rend(), 0);
  }
  std::vector<buffer_t> buffers() override { return {{"keys", use_t::update, keys}}; }
  void insertion() {
    for (size_t k = 1; k < keys.size(); ++k) {
      for (size_t j = k; j > 0 && keys[j - 1] > keys[j]; --j) std::swap(keys[j - 1], keys[j]);
    }
  }
  void aborts_if_sorted() {
    if (std::ranges::is_sorted(keys)) std::abort();
    insertion();
  }
};

const bool added_sorting = add_workload<sorting_t>(
    "sorting", {},
    {{"insertion", &sorting_t::insertion}, {"aborts_if_sorted", &sorting_t::aborts_if_sorted}});

const bool added = add_workload<calls_t>("calls", {"steps"},
                                         {{"baseline", &calls_t::baseline},
                                          {"team", &calls_t::team},
                                          {"team_of_two", &calls_t::team_of_two},
                                          {"imbalanced", &calls_t::imbalanced},
                                          {"interleaved", &calls_t::interleaved},
                                          {"std_thread", &calls_t::std_thread},
                                          {"reports_pool", &calls_t::reports_pool},
                                          {"catches", &calls_t::catches},
                                          {"assembly", &calls_t::assembly},
                                          {"lazy", &calls_t::lazy},
                                          {"forks", &calls_t::forks},
                                          {"leaves_a_child", &calls_t::leaves_a_child},
                                          {"forks_and_crashes", &calls_t::forks_and_crashes},
                                          {"exhausts_memory", &calls_t::exhausts_memory},
                                          {"deep_on_0", &calls_t::deep<0>},
                                          {"deep_on_1", &calls_t::deep<1>}});

}  // namespace
}  // namespace layerprof
