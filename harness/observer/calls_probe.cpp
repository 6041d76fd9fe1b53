// The "calls" probe: what the sampler cannot see from outside a worker. That is when the measured
// calls ran, the OpenMP number of each thread, and which threads had denormal operands.

#include <array>
#include <chrono>

#include "harness/observer/denormals.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {
namespace {

class calls_probe_t : public probe_t {
 public:
  void set_running(bool running) override {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    time_bounds_.push_back(std::chrono::nanoseconds(now).count());
    const bool had_denormal = take_denormal_flag();
    if (!running) team_intervals_[0].add(had_denormal);
  }

  void on_thread_start(const thread_t& /*thread*/) override { take_denormal_flag(); }

  void on_thread_exit(const thread_t& thread) override {
    record_number(thread);
    if (is_running && !thread.is_openmp_thread) other_intervals_.add(take_denormal_flag());
  }

  void on_event_begin(openmp::event_t event, const void* /*object*/) override {
    if (event == openmp::event_t::implicit_task && openmp::thread_number() != 0)
      take_denormal_flag();
  }

  void on_event_end(openmp::event_t event, const void* /*object*/) override {
    if (event != openmp::event_t::implicit_task) return;
    const size_t number = std::min<size_t>(openmp::thread_number(), team_intervals_.size() - 1);
    team_intervals_[number].add(take_denormal_flag());
  }

  json finish() override {
    for_each_thread([&](const thread_t& thread) { record_number(thread); });
    json fractions = json::array();
    const auto add_fraction = [&](int number, const interval_counts_t& counts) {
      if (counts.total == 0) return;
      fractions.push_back(
          {number, static_cast<double>(counts.with_denormal) / static_cast<double>(counts.total)});
    };
    for (int number = 0; const auto& counts : team_intervals_) add_fraction(number++, counts);
    add_fraction(-1, other_intervals_);
    return {{"time_bounds", time_bounds_},
            {"thread_numbers", thread_numbers_},
            {"denormal_fractions", fractions}};
  }

 private:
  // An interval is a thread's part of a region, a batch of calls, or the life of another thread.
  struct alignas(128) interval_counts_t {
    std::atomic<size_t> total, with_denormal;

    void add(bool had_denormal) {
      ++total;
      if (had_denormal) ++with_denormal;
    }
  };

  void record_number(const thread_t& thread) {
    if (thread.openmp_number >= 0) thread_numbers_[thread.id] = thread.openmp_number;
  }

  std::array<interval_counts_t, 1024> team_intervals_;
  interval_counts_t other_intervals_;
  std::vector<std::int64_t> time_bounds_;  // alternately a start and an end, on CLOCK_MONOTONIC
  std::map<pid_t, int> thread_numbers_;
};

// The "flush_denormals" probe does the same with denormals flushed to zero on every thread. It
// changes numerical results, so the process must not be reused.
class denormal_flush_probe_t : public calls_probe_t {
 public:
  void set_running(bool running) override {
    flush_denormals();
    calls_probe_t::set_running(running);
  }
  void on_event_begin(openmp::event_t event, const void* object) override {
    flush_denormals();
    calls_probe_t::on_event_begin(event, object);
  }
  void on_thread_start(const thread_t& /*thread*/) override { flush_denormals(); }
};

const bool added =
    add_probe<calls_probe_t>("calls") && add_probe<denormal_flush_probe_t>("flush_denormals");

}  // namespace
}  // namespace layerprof::observer
