#pragma once

#include "harness/sampler/procfs.hpp"

namespace layerprof::sampler {

// Gives the threads' blocked time its stacks. The durations are exact, from context switches, so
// they do not depend on when the sampler gets a CPU. A wait that ends before its stack is read is
// added to the thread's next wait that is read.
class wait_tracker_t {
 public:
  explicit wait_tracker_t(profile_t& profile) : profile_(profile) {}

  // Each thread's events must be reported in the order of their times.
  void handle_start(pid_t tid);
  void handle_block(pid_t tid, nanoseconds_t time);
  void handle_wake(pid_t tid, nanoseconds_t time);
  void handle_running(pid_t tid);  // for a sample on a CPU, whose wake-up may have been lost
  void handle_exit(pid_t tid);

  // Adds a sample of each blocked thread. All events before `time` must have been reported.
  void sample_blocked_threads(nanoseconds_t time);

 private:
  struct wait_t {
    std::optional<nanoseconds_t> accounted_until;  // only while the thread is blocked
    nanoseconds_t unsampled_time = 0;
    std::optional<wait_site_t> site;  // of the current wait, once it has been read
  };

  void account_wait(pid_t tid, wait_t& wait, nanoseconds_t time);

  profile_t& profile_;
  std::map<pid_t, wait_t> waits_;
  // The unsampled time of threads that have exited. The next new thread inherits it, so that the
  // few short-lived threads that are sampled stand for the others.
  nanoseconds_t orphaned_time_ = 0;
};

}  // namespace layerprof::sampler
