#pragma once

#include <memory>

#include "harness/sampler/profile.hpp"

namespace layerprof::sampler {

struct target_t {
  pid_t pid;
  bool is_before_exec;     // it is our child, and waits to execute the program
  nanoseconds_t interval;  // of a thread's CPU time between two samples
};

// A way to sample the threads of a process and of its descendants. Creating one attaches to the
// target, and throws std::system_error if the system forbids that.
class backend_t {
 public:
  virtual ~backend_t() = default;

  // Whether the samples cover the time that threads spend on a CPU in the kernel.
  virtual bool covers_kernel() const = 0;

  // The CPU time that the threads have used while they could be sampled. It lacks the time that the
  // kernel takes to tear down a process.
  virtual nanoseconds_t read_attached_time() const = 0;

  // The part of that time in which the kernel started and stopped our timers at context switches.
  virtual nanoseconds_t read_overhead_time() const { return 0; }

  // The wall-clock time between two calls of take_samples.
  virtual nanoseconds_t poll_interval() const = 0;

  // Adds samples to the profile. `elapsed` is the time since the previous call.
  virtual void take_samples(nanoseconds_t elapsed) = 0;

  // Handles the `status` that waitpid has reported for the thread `tid`.
  virtual void handle_status(pid_t /*tid*/, int /*status*/) {}

  // Why the target would behave differently if sampling continued; empty if it would not.
  virtual std::string conflict() const { return ""; }

  // Whether every thread is in a state in which it can continue without us.
  virtual bool can_detach() const { return true; }
};

std::unique_ptr<backend_t> create_perf_backend(const target_t& target, profile_t& profile);
std::unique_ptr<backend_t> create_ptrace_backend(const target_t& target, profile_t& profile);

}  // namespace layerprof::sampler
