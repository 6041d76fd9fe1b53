#pragma once

#include "harness/translator/system.hpp"

namespace layerprof::translator {

// Tells the scheduler that a kernel thread has finished a host call or caught a signal.
class event_counter_t {
 public:
  uint32_t get_count() const { return count_; }

  // It is safe to call from a signal handler.
  void publish() {
    ++count_;
    if (has_waiter_) wake_futex(count_);
  }

  // Sleeps while the count is `count`, at most until `deadline`. It may return early.
  void wait(uint32_t count, int64_t deadline = no_deadline) {
    has_waiter_ = true;
    wait_on_futex(count_, count, deadline);
    has_waiter_ = false;
  }

 private:
  std::atomic<uint32_t> count_ = 0;
  std::atomic<bool> has_waiter_ = false;
};

inline constinit event_counter_t events;

// Set while every guest is in a host call, so that no kernel thread runs the scheduler. The first
// one to finish its call takes the scheduler over.
inline constinit std::atomic<bool> is_scheduler_vacant = false;

}  // namespace layerprof::translator
