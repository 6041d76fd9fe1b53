#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <unordered_map>

#include "harness/memory/access.hpp"
#include "harness/tracer/chunk_scheduler.hpp"

namespace layerprof {

// The time at which a wait times out. An empty deadline never expires.
using deadline_t = std::optional<std::chrono::steady_clock::time_point>;

// Tracks what each traced thread is waiting for, and decides which one runs next.
//
// This is a state machine that never blocks: team_t suspends and resumes the real threads. Threads
// are identified by their OpenMP number. Outside parallel regions the team is thread 0 alone.
class thread_scheduler_t {
 public:
  // The result of resolve_blocked_team().
  enum class resolution_t {
    barrier_released,  // every thread had reached the barrier, or the end of the region
    chunk_reassigned,  // a thread takes a chunk out of turn, because its assignee is blocked
    timeout_pending,   // a thread becomes runnable when its deadline expires
    unsignaled_wait,   // a thread waits for something outside the team, or has been stopped
    deadlock,
  };

  // `schedule_index` selects the chunk schedule; see chunk_scheduler_t.
  explicit thread_scheduler_t(std::optional<size_t> schedule_index);

  // Unlike the other members, this may be called from any thread.
  size_t team_size() const { return team_size_.load(std::memory_order_relaxed); }
  size_t schedule_count() const { return chunks_.schedule_count(); }
  bool is_schedule_abandoned() const { return chunks_.is_schedule_abandoned(); }

  // Makes threads 0 to `team_size` - 1 runnable.
  void begin_region(size_t team_size);
  void finish_implicit_task(size_t thread) { threads_[thread].state = state_t::finished; }
  void reach_barrier(size_t thread) { threads_[thread].state = state_t::at_barrier; }
  // The thread never runs again.
  void stop_thread(size_t thread) { threads_[thread].state = state_t::stopped; }

  // Each of these blocks `thread` until its condition holds. Call resume_thread() when it has been
  // selected again.
  void wait_for_lock(size_t thread, const void* lock);
  void wait_for_chunk(size_t thread, const deadline_t& deadline);
  void wait_for_signal(size_t thread, const void* object, const deadline_t& deadline);

  // Ends the thread's wait. Returns false if a wait_for_signal() timed out, and true otherwise.
  bool resume_thread(size_t thread);

  // Locks are recursive: the owner must release a lock as often as it has acquired it.
  void acquire_lock(size_t thread, const void* lock);
  void release_lock(const void* lock);
  void record_chunk_assigned() { chunks_.record_chunk_assigned(team_size()); }
  // Makes every thread that waits for a signal on `object` runnable.
  void signal_waiters(const void* object);

  bool is_runnable(size_t thread) const;

  // Returns the first runnable thread for which is_eligible(thread) holds, in round-robin order
  // from `first_thread`.
  template <class Predicate>
  std::optional<size_t> select_next_thread(size_t first_thread, Predicate is_eligible) const {
    const size_t size = team_size();
    for (size_t offset = 0; offset < size; ++offset) {
      const size_t thread = (first_thread + offset) % size;
      if (is_eligible(thread) && is_runnable(thread)) return thread;
    }
    return std::nullopt;
  }

  // Call this when no thread is runnable. It unblocks threads if it can, and returns what it did or
  // why it could not.
  resolution_t resolve_blocked_team();

 private:
  enum class state_t {
    runnable,
    waiting_for_lock,
    waiting_for_chunk,
    waiting_for_signal,
    at_barrier,
    finished,
    stopped,
  };

  struct thread_t {
    state_t state = state_t::finished;
    const void* awaited_object = nullptr;
    deadline_t deadline{};

    bool has_timed_out() const { return deadline && std::chrono::steady_clock::now() >= *deadline; }
  };

  struct lock_t {
    size_t owner = 0, depth = 0;
  };

  void release_barrier();

  std::array<thread_t, max_simulated_threads> threads_{};
  std::atomic<size_t> team_size_ = 1;
  std::unordered_map<const void*, lock_t> held_locks_;
  chunk_scheduler_t chunks_;
};

}  // namespace layerprof
