#include "harness/sampler/wait_tracker.hpp"

#include <utility>

namespace layerprof::sampler {

void wait_tracker_t::handle_start(pid_t tid) {
  waits_[tid] = {};
  waits_[tid].unsampled_time = std::exchange(orphaned_time_, 0);
}

void wait_tracker_t::handle_block(pid_t tid, nanoseconds_t time) {
  if (!profile_.live_threads().contains(tid)) return;
  waits_[tid].accounted_until = time;
  waits_[tid].site.reset();
  profile_.set_blocked(tid, true);
}

void wait_tracker_t::handle_wake(pid_t tid, nanoseconds_t time) {
  if (const auto entry = waits_.find(tid); entry != waits_.end())
    account_wait(tid, entry->second, time);
  handle_running(tid);
}

void wait_tracker_t::handle_running(pid_t tid) {
  if (const auto entry = waits_.find(tid); entry != waits_.end())
    entry->second.accounted_until.reset();
  profile_.set_blocked(tid, false);
}

void wait_tracker_t::handle_exit(pid_t tid) {
  if (const auto entry = waits_.extract(tid)) orphaned_time_ += entry.mapped().unsampled_time;
}

void wait_tracker_t::sample_blocked_threads(nanoseconds_t time) {
  for (const auto& [tid, index] : profile_.live_threads()) {
    wait_t& wait = waits_[tid];
    if (wait.accounted_until && !wait.site)
      wait.site = read_wait_site(profile_, profile_.threads()[index].id);
    account_wait(tid, wait, time);
  }
}

void wait_tracker_t::account_wait(pid_t tid, wait_t& wait, nanoseconds_t time) {
  if (!wait.accounted_until || time <= *wait.accounted_until) return;
  wait.unsampled_time += time - *wait.accounted_until;
  wait.accounted_until = time;
  if (!wait.site) return;
  profile_.add_sample(tid, thread_state_t::blocked, wait.site->system_call, wait.site->stack, time,
                      std::exchange(wait.unsampled_time, 0));
}

}  // namespace layerprof::sampler
