#pragma once

#include <utility>

#include "harness/sampler/profile.hpp"

namespace layerprof::sampler {

// Measures, from context switches, each thread's time on a CPU since its previous sample. That
// differs from the nominal interval when the timer skips periods, or the thread changes its CPU.
class cpu_time_tracker_t {
 public:
  void handle_switch_in(pid_t tid, nanoseconds_t time) {
    clocks_[tid].running_since = time;
    ++switch_count_;
  }
  void handle_switch_out(pid_t tid, nanoseconds_t time) { stop_clock(clocks_[tid], time); }
  void handle_exit(pid_t tid, nanoseconds_t time) {
    handle_switch_out(tid, time);
    clocks_.erase(tid);
  }

  nanoseconds_t total_time() const { return total_time_; }
  std::int64_t switch_count() const { return switch_count_; }

  // Returns the time that a sample at `time` stands for, or nothing if the thread was not seen to
  // start running.
  std::optional<nanoseconds_t> take_unsampled_time(pid_t tid, nanoseconds_t time) {
    thread_clock_t& clock = clocks_[tid];
    const bool is_known = clock.running_since.has_value();
    stop_clock(clock, time);
    clock.running_since = time;
    const nanoseconds_t duration = std::exchange(clock.unsampled_time, 0);
    return is_known ? std::optional(duration) : std::nullopt;
  }

 private:
  struct thread_clock_t {
    std::optional<nanoseconds_t> running_since;
    nanoseconds_t unsampled_time = 0;
  };

  void stop_clock(thread_clock_t& clock, nanoseconds_t time) {
    const nanoseconds_t duration = time - clock.running_since.value_or(time);
    clock.unsampled_time += duration;
    total_time_ += duration;
    clock.running_since.reset();
  }

  std::map<pid_t, thread_clock_t> clocks_;
  nanoseconds_t total_time_ = 0;
  std::int64_t switch_count_ = 0;
};

}  // namespace layerprof::sampler
