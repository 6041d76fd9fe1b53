// The "threads" probe: detects the OpenMP and non-OpenMP threads that a call uses.

#include "harness/counters/cpu_clock.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {
namespace {

class thread_probe_t : public probe_t {
 public:
  void set_running(bool running) override {
    for_each_thread([&](const thread_t& thread) {
      if (thread.is_openmp_thread) return;
      has_thread_pool_ = true;
      pool_cpu_seconds_ +=
          running ? -read_thread_cpu_seconds(thread) : read_thread_cpu_seconds(thread);
    });
  }

  void on_thread_start(const thread_t& thread) override {
    has_transient_threads_ |= is_running && !thread.is_openmp_thread;
  }
  void on_thread_exit(const thread_t& thread) override {
    has_transient_threads_ |= is_running && !thread.is_openmp_thread;
  }

  void on_event_begin(openmp::event_t event, const void* /*object*/) override {
    if (event != openmp::event_t::implicit_task || openmp::thread_number() != 0) return;
    max_team_size_ = std::max(max_team_size_.load(), openmp::team_size());
    if (openmp::team_size() > 1 && openmp::is_later_runtime()) uses_later_runtime_ = true;
  }

  json finish() override {
    return {{"max_team_size", max_team_size_.load()},
            {"has_thread_pool", has_thread_pool_},
            {"uses_non_openmp_threads",
             has_transient_threads_ || pool_cpu_seconds_ > 1e-9 || uses_later_runtime_}};
  }

 private:
  static double read_thread_cpu_seconds(const thread_t& thread) {
    return read_cpu_seconds(cpu_clock_t::exact, true, thread.id);
  }

  std::atomic<int> max_team_size_ = 0;  // 0 if the call starts no parallel region
  bool has_thread_pool_ = false;        // non-OpenMP threads persist between calls
  bool has_transient_threads_ = false;  // non-OpenMP threads start or exit during a call
  // The worker can neither pin nor count another runtime's team, so those threads are foreign too.
  std::atomic<bool> uses_later_runtime_ = false;
  double pool_cpu_seconds_ = 0;
};

const bool added = add_probe<thread_probe_t>("threads");

}  // namespace
}  // namespace layerprof::observer
