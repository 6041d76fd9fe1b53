#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "harness/sampler/unwinder.hpp"

namespace layerprof::sampler {

using nanoseconds_t = std::int64_t;

// The time on CLOCK_MONOTONIC, which every process shares.
inline nanoseconds_t read_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

enum class thread_state_t { user, kernel, blocked };

struct thread_t {
  pid_t pid, tid;
};

struct thread_record_t {
  thread_t id;
  size_t process_index;  // in the order of starting
  int slot;              // the lowest index that no live thread of its process held when it started
  nanoseconds_t start_time;  // when the sampler learned of it
};

struct process_record_t {
  std::set<int> used_slots;
  bool is_environment_read = false;  // since its last exec
  std::optional<int> mpi_rank;
};

struct sample_key_t {
  size_t thread_index;
  thread_state_t state;
  int system_call;  // the number of the one that a blocked thread is in, or -1
  call_stack_t stack;

  auto operator<=>(const sample_key_t&) const = default;
};

struct sample_total_t {
  size_t count = 0;
  nanoseconds_t duration = 0;
  // For samples on a CPU, the sum of each duration over the number of runnable threads at its time.
  nanoseconds_t elapsed_time = 0;
};

struct time_range_t {
  nanoseconds_t begin, end;
};

// `ranges` must be sorted and disjoint.
bool is_in_ranges(std::span<const time_range_t> ranges, nanoseconds_t time);

// The threads and address spaces of the sampled processes, and the samples taken of them.
class profile_t {
 public:
  void add_thread(pid_t pid, pid_t tid);
  void remove_thread(pid_t tid);
  void handle_exec(pid_t pid);
  // A thread that is not blocked is runnable, whether or not it has a CPU.
  void set_blocked(pid_t tid, bool is_blocked);

  // Every thread, in the order of starting. The system may have reused an ID.
  const std::vector<thread_record_t>& threads() const { return threads_; }
  const std::vector<process_record_t>& processes() const { return processes_; }
  // The index in threads() of each thread that has not exited, by its ID.
  const std::map<pid_t, size_t>& live_threads() const { return live_threads_; }

  // When a thread was last sampled on a CPU.
  nanoseconds_t last_running_time() const { return last_running_time_; }

  std::map<pid_t, address_space_t> address_spaces;
  size_t lost_sample_count = 0;

  // Records that the thread `tid` was in `state` at `time`, which stands for `duration`.
  void add_sample(pid_t tid, thread_state_t state, int system_call, call_stack_t stack,
                  nanoseconds_t time, nanoseconds_t duration);

  // Sums the samples that were taken within `ranges`.
  std::map<sample_key_t, sample_total_t> sum_samples(std::span<const time_range_t> ranges) const;

 private:
  struct sample_t {
    const sample_key_t* key;
    nanoseconds_t time, duration, elapsed_time;
  };

  std::vector<thread_record_t> threads_;
  std::vector<process_record_t> processes_;
  std::map<pid_t, size_t> process_indices_;  // of the latest process with each ID
  std::map<pid_t, size_t> live_threads_;
  std::set<pid_t> blocked_threads_;  // a subset of the live ones
  nanoseconds_t last_running_time_ = 0;
  std::set<sample_key_t> keys_;
  std::deque<sample_t> samples_;
};

}  // namespace layerprof::sampler
