#include "harness/tracer/thread_scheduler.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace layerprof {

thread_scheduler_t::thread_scheduler_t(std::optional<size_t> schedule_index)
    : chunks_(schedule_index) {
  threads_[0].state = state_t::runnable;
}

void thread_scheduler_t::begin_region(size_t team_size) {
  team_size_ = team_size;
  release_barrier();
}

void thread_scheduler_t::release_barrier() {
  for (thread_t& thread : std::span(threads_).first(team_size())) thread.state = state_t::runnable;
  chunks_.reset_chunk_index();
}

void thread_scheduler_t::wait_for_lock(size_t thread, const void* lock) {
  threads_[thread] = {state_t::waiting_for_lock, lock};
}

void thread_scheduler_t::wait_for_chunk(size_t thread, const deadline_t& deadline) {
  threads_[thread] = {state_t::waiting_for_chunk, nullptr, deadline};
}

void thread_scheduler_t::wait_for_signal(size_t thread, const void* object,
                                         const deadline_t& deadline) {
  threads_[thread] = {state_t::waiting_for_signal, object, deadline};
}

bool thread_scheduler_t::resume_thread(size_t thread) {
  const thread_t previous = std::exchange(threads_[thread], {state_t::runnable});
  // The assignee of the next chunk may be spinning until this thread continues.
  if (previous.state == state_t::waiting_for_chunk && previous.has_timed_out()) {
    chunks_.disable_schedule();
  }
  return previous.state != state_t::waiting_for_signal;
}

void thread_scheduler_t::acquire_lock(size_t thread, const void* lock) {
  lock_t& held_lock = held_locks_[lock];
  held_lock = {thread, held_lock.depth + 1};
}

void thread_scheduler_t::release_lock(const void* lock) {
  if (held_locks_[lock].depth-- <= 1) held_locks_.erase(lock);
}

void thread_scheduler_t::signal_waiters(const void* object) {
  for (thread_t& thread : std::span(threads_).first(team_size())) {
    if (thread.state == state_t::waiting_for_signal && thread.awaited_object == object) {
      thread.state = state_t::runnable;
    }
  }
}

bool thread_scheduler_t::is_runnable(size_t thread) const {
  const thread_t& candidate = threads_[thread];
  switch (candidate.state) {
    case state_t::waiting_for_lock: {
      const auto held_lock = held_locks_.find(candidate.awaited_object);
      return held_lock == held_locks_.end() || held_lock->second.owner == thread;
    }
    case state_t::waiting_for_chunk:
      return chunks_.can_take_chunk(thread, team_size()) || candidate.has_timed_out();
    case state_t::waiting_for_signal:
      return candidate.has_timed_out();
    default:
      return candidate.state == state_t::runnable;
  }
}

thread_scheduler_t::resolution_t thread_scheduler_t::resolve_blocked_team() {
  using enum state_t;
  const auto team = std::span(threads_).first(team_size());
  const auto count_threads = [&](state_t state) {
    return static_cast<size_t>(std::ranges::count(team, state, &thread_t::state));
  };
  const auto will_time_out = [](const thread_t& thread) {
    return thread.state == waiting_for_signal && thread.deadline;
  };

  const bool has_region_ended = count_threads(finished) == team.size();
  if (has_region_ended || count_threads(at_barrier) == team.size()) {
    if (has_region_ended) team_size_ = 1;
    release_barrier();
    return resolution_t::barrier_released;
  }
  if (std::ranges::any_of(team, will_time_out) && count_threads(stopped) == 0) {
    return resolution_t::timeout_pending;
  }
  if (const auto waiter = std::ranges::find(team, waiting_for_chunk, &thread_t::state);
      waiter != team.end()) {
    waiter->state = runnable;
    return resolution_t::chunk_reassigned;
  }
  return count_threads(waiting_for_signal) + count_threads(stopped) != 0
             ? resolution_t::unsignaled_wait
             : resolution_t::deadlock;
}

}  // namespace layerprof
