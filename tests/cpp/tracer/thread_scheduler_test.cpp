#include "harness/tracer/thread_scheduler.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "layers/random.hpp"

namespace layerprof {
namespace {

using threads_t = std::vector<size_t>;
using enum thread_scheduler_t::resolution_t;

constexpr deadline_t no_deadline = std::nullopt;
constexpr deadline_t past_deadline = std::chrono::steady_clock::time_point::min();
constexpr deadline_t future_deadline = std::chrono::steady_clock::time_point::max();

// Only their addresses are used.
const int lock_a = 0, lock_b = 0, condition_a = 0, condition_b = 0;

// A scheduler at the start of a parallel region.
struct region_t : thread_scheduler_t {
  explicit region_t(size_t team_size, std::optional<size_t> schedule_index = std::nullopt)
      : thread_scheduler_t(schedule_index) {
    begin_region(team_size);
  }
};

threads_t list_runnable(const thread_scheduler_t& scheduler) {
  threads_t threads;
  for (size_t thread = 0; thread < max_simulated_threads; ++thread) {
    if (scheduler.is_runnable(thread)) threads.push_back(thread);
  }
  return threads;
}

std::optional<size_t> select_from(const thread_scheduler_t& scheduler, size_t first_thread) {
  return scheduler.select_next_thread(first_thread, [](size_t) { return true; });
}

TEST(thread_scheduler, only_thread_0_runs_before_and_after_a_region) {
  thread_scheduler_t scheduler(std::nullopt);
  EXPECT_EQ(list_runnable(scheduler), (threads_t{0}));
  scheduler.begin_region(3);
  EXPECT_EQ(list_runnable(scheduler), (threads_t{0, 1, 2}));
  for (const size_t thread : {0, 1, 2}) scheduler.finish_implicit_task(thread);
  EXPECT_EQ(list_runnable(scheduler), threads_t{});
  EXPECT_EQ(scheduler.resolve_blocked_team(), barrier_released);
  EXPECT_EQ(scheduler.team_size(), 1);
  EXPECT_EQ(list_runnable(scheduler), (threads_t{0}));
}

TEST(thread_scheduler, selection_is_round_robin_over_runnable_and_eligible_threads) {
  region_t region(4);
  EXPECT_EQ(select_from(region, 2), 2);
  EXPECT_EQ(select_from(region, 4), 0);
  region.reach_barrier(2);
  region.finish_implicit_task(3);
  EXPECT_EQ(select_from(region, 2), 0);
  EXPECT_EQ(region.select_next_thread(2, [](size_t thread) { return thread != 0; }), 1);
  EXPECT_EQ(region.select_next_thread(0, [](size_t thread) { return thread > 1; }), std::nullopt);
}

TEST(thread_scheduler, a_barrier_is_released_when_every_thread_has_reached_it) {
  region_t region(3);
  region.reach_barrier(2);
  region.reach_barrier(0);
  EXPECT_EQ(list_runnable(region), (threads_t{1}));
  region.reach_barrier(1);
  EXPECT_EQ(region.resolve_blocked_team(), barrier_released);
  EXPECT_EQ(list_runnable(region), (threads_t{0, 1, 2}));
}

TEST(thread_scheduler, a_barrier_that_one_thread_skips_is_a_deadlock) {
  region_t region(2);
  region.reach_barrier(0);
  region.finish_implicit_task(1);
  EXPECT_EQ(region.resolve_blocked_team(), deadlock);
}

TEST(thread_scheduler, a_held_lock_blocks_only_other_threads_that_request_it) {
  region_t region(3);
  region.acquire_lock(0, &lock_a);
  region.wait_for_lock(0, &lock_a);
  region.wait_for_lock(1, &lock_a);
  region.wait_for_lock(2, &lock_b);
  EXPECT_EQ(list_runnable(region), (threads_t{0, 2}));
  region.release_lock(&lock_a);
  EXPECT_TRUE(region.is_runnable(1));
}

TEST(thread_scheduler, a_recursive_lock_is_held_until_its_last_release) {
  region_t region(2);
  region.acquire_lock(0, &lock_a);
  region.acquire_lock(0, &lock_a);
  region.wait_for_lock(1, &lock_a);
  region.release_lock(&lock_a);
  EXPECT_FALSE(region.is_runnable(1));
  region.release_lock(&lock_a);
  EXPECT_TRUE(region.is_runnable(1));
}

TEST(thread_scheduler, opposite_lock_orders_are_a_deadlock) {
  region_t region(2);
  region.acquire_lock(0, &lock_a);
  region.acquire_lock(1, &lock_b);
  region.wait_for_lock(0, &lock_b);
  region.wait_for_lock(1, &lock_a);
  EXPECT_EQ(list_runnable(region), threads_t{});
  EXPECT_EQ(region.resolve_blocked_team(), deadlock);
}

TEST(thread_scheduler, a_signal_wakes_only_the_waiters_on_its_object) {
  region_t region(4);
  region.wait_for_signal(1, &condition_a, no_deadline);
  region.wait_for_signal(2, &condition_b, no_deadline);
  region.wait_for_signal(3, &condition_a, future_deadline);
  EXPECT_EQ(list_runnable(region), (threads_t{0}));
  region.signal_waiters(&condition_a);
  EXPECT_EQ(list_runnable(region), (threads_t{0, 1, 3}));
  EXPECT_TRUE(region.resume_thread(3));
}

TEST(thread_scheduler, an_expired_wait_resumes_with_a_timeout) {
  region_t region(1);
  region.wait_for_signal(0, &condition_a, past_deadline);
  EXPECT_TRUE(region.is_runnable(0));
  EXPECT_FALSE(region.resume_thread(0));
  EXPECT_TRUE(region.is_runnable(0));
}

TEST(thread_scheduler, a_blocked_team_waits_only_for_a_deadline) {
  region_t region(2);
  region.reach_barrier(0);
  region.wait_for_signal(1, &condition_a, future_deadline);
  EXPECT_EQ(region.resolve_blocked_team(), timeout_pending);
  region.wait_for_signal(1, &condition_a, no_deadline);
  EXPECT_EQ(region.resolve_blocked_team(), unsignaled_wait);
}

TEST(thread_scheduler, a_stopped_thread_ends_the_trace_without_a_deadlock_or_a_timeout) {
  region_t region(2);
  region.stop_thread(0);
  EXPECT_EQ(list_runnable(region), (threads_t{1}));
  region.reach_barrier(1);
  EXPECT_EQ(region.resolve_blocked_team(), unsignaled_wait);
  region.wait_for_signal(1, &condition_a, future_deadline);
  EXPECT_EQ(region.resolve_blocked_team(), unsignaled_wait);
}

TEST(thread_scheduler, only_the_assignee_of_the_next_chunk_is_runnable) {
  region_t region(3, 0);
  for (const size_t thread : {0, 1, 2}) region.wait_for_chunk(thread, future_deadline);
  for (const size_t assignee : {1, 2, 0, 1}) {
    ASSERT_EQ(list_runnable(region), (threads_t{assignee}));
    region.resume_thread(assignee);
    region.record_chunk_assigned();
    region.wait_for_chunk(assignee, future_deadline);
  }
  EXPECT_EQ(region.schedule_count(), 3);
}

TEST(thread_scheduler, a_barrier_restarts_the_chunk_schedule) {
  region_t region(2, 0);
  region.record_chunk_assigned();
  for (const size_t thread : {0, 1}) region.reach_barrier(thread);
  ASSERT_EQ(region.resolve_blocked_team(), barrier_released);
  for (const size_t thread : {0, 1}) region.wait_for_chunk(thread, future_deadline);
  EXPECT_EQ(list_runnable(region), (threads_t{1}));
}

TEST(thread_scheduler, a_chunk_is_reassigned_if_its_assignee_is_blocked) {
  region_t region(3, 0);
  region.reach_barrier(1);
  for (const size_t thread : {0, 2}) region.wait_for_chunk(thread, future_deadline);
  EXPECT_EQ(list_runnable(region), threads_t{});
  EXPECT_EQ(region.resolve_blocked_team(), chunk_reassigned);
  EXPECT_EQ(list_runnable(region), (threads_t{0}));
}

TEST(thread_scheduler, a_chunk_request_that_times_out_disables_the_schedule) {
  region_t region(3, 0);
  region.wait_for_chunk(0, past_deadline);
  region.wait_for_chunk(2, future_deadline);
  EXPECT_EQ(list_runnable(region), (threads_t{0, 1}));
  region.resume_thread(0);
  EXPECT_EQ(list_runnable(region), (threads_t{0, 1, 2}));
}

// Each thread repeats: request the lock, acquire it, release it, reach a barrier. The search for
// the next thread starts at a seeded random position.
TEST(thread_scheduler, random_interleavings_preserve_mutual_exclusion_and_barrier_order) {
  constexpr size_t steps_per_round = 4, round_count = 5;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const size_t team_size = 2 + seed % 6;
    region_t region(team_size);
    std::vector<size_t> step_counts(team_size);
    size_t owner_count = 0, completed_rounds = 0;
    for (std::uint64_t turn = 0; completed_rounds < round_count; ++turn) {
      const auto next = select_from(region, random_bits(1000 * seed + turn) % team_size);
      if (!next) {
        ASSERT_EQ(region.resolve_blocked_team(), barrier_released);
        ++completed_rounds;
        continue;
      }
      const size_t thread = *next, step = step_counts[thread]++;
      ASSERT_EQ(step / steps_per_round, completed_rounds);
      switch (step % steps_per_round) {
        case 0:
          region.wait_for_lock(thread, &lock_a);
          break;
        case 1:
          region.resume_thread(thread);
          region.acquire_lock(thread, &lock_a);
          ASSERT_EQ(++owner_count, 1);
          break;
        case 2:
          region.release_lock(&lock_a);
          --owner_count;
          break;
        default:
          region.reach_barrier(thread);
      }
    }
    EXPECT_EQ(step_counts, std::vector(team_size, steps_per_round * round_count));
  }
}

}  // namespace
}  // namespace layerprof
