#pragma once

#include <optional>

#include "harness/sampler/backend.hpp"
#include "harness/sampler/report.hpp"

namespace layerprof::sampler {

// Blocks SIGCHLD, which a session reads from a descriptor. Call it before starting any thread.
void block_child_signal();

// The sampling of one target, from attaching to the report.
class session_t {
 public:
  // Throws std::runtime_error with the cause for each method, if none is permitted.
  session_t(const std::string& method, const target_t& target);

  // Samples until the target and our other children have exited or stay idle, `input_fd` is closed,
  // or the backend finds a conflict. Returns the target's wait status if it has exited. `input_fd`
  // is ignored if it is negative.
  std::optional<int> sample(int input_fd);

  // Returns the keys of describe_profile, and `method`, `covers_kernel`, `overhead_time`,
  // `attached_time` without that overhead, and `seconds`. Throws std::runtime_error if a conflict
  // ended the sampling.
  json describe() const;

 private:
  nanoseconds_t get_last_activity() const;
  bool is_finished() const;
  void wait_for_events(nanoseconds_t deadline, int input_fd);
  void handle_statuses(nanoseconds_t deadline);

  pid_t pid_;
  int child_signal_fd_;
  profile_t profile_;
  std::unique_ptr<backend_t> backend_;
  std::string method_, input_;
  bool is_input_closed_ = false, has_children_ = true;
  std::optional<int> exit_status_;
  nanoseconds_t start_time_ = 0, end_time_ = 0, exit_time_ = 0;
};

}  // namespace layerprof::sampler
