#include "harness/tracer/chunk_scheduler.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace layerprof {
namespace {

using threads_t = std::vector<size_t>;

threads_t list_eligible_threads(const chunk_scheduler_t& scheduler, size_t team_size) {
  threads_t threads;
  for (size_t thread = 0; thread < team_size; ++thread) {
    if (scheduler.can_take_chunk(thread, team_size)) threads.push_back(thread);
  }
  return threads;
}

// Returns the thread of each chunk, and checks that exactly one thread is eligible for it.
threads_t assign_chunks(chunk_scheduler_t& scheduler, size_t team_size, size_t chunk_count) {
  threads_t assignees;
  for (size_t chunk = 0; chunk < chunk_count; ++chunk) {
    const threads_t eligible = list_eligible_threads(scheduler, team_size);
    EXPECT_EQ(eligible.size(), 1) << "chunk " << chunk;
    assignees.push_back(eligible.at(0));
    scheduler.record_chunk_assigned(team_size);
  }
  return assignees;
}

size_t count_schedules(size_t team_size, size_t chunk_count) {
  chunk_scheduler_t scheduler(std::nullopt);
  for (size_t chunk = 0; chunk < chunk_count; ++chunk) scheduler.record_chunk_assigned(team_size);
  return scheduler.schedule_count();
}

TEST(chunk_scheduler, without_a_schedule_every_thread_is_eligible) {
  EXPECT_EQ(list_eligible_threads(chunk_scheduler_t(std::nullopt), 3), (threads_t{0, 1, 2}));
}

TEST(chunk_scheduler, schedule_0_is_round_robin_from_thread_1) {
  chunk_scheduler_t scheduler(0);
  EXPECT_EQ(assign_chunks(scheduler, 3, 7), (threads_t{1, 2, 0, 1, 2, 0, 1}));
}

TEST(chunk_scheduler, later_schedules_sum_the_high_digits_of_the_chunk_index) {
  chunk_scheduler_t all_digits(1), without_lowest_digit(2);
  EXPECT_EQ(assign_chunks(all_digits, 2, 8), (threads_t{0, 1, 1, 0, 1, 0, 0, 1}));
  EXPECT_EQ(assign_chunks(without_lowest_digit, 2, 8), (threads_t{0, 0, 1, 1, 1, 1, 0, 0}));
}

TEST(chunk_scheduler, schedule_count_is_logarithmic_in_the_chunk_count) {
  EXPECT_EQ(count_schedules(4, 0), 0);
  EXPECT_EQ(count_schedules(4, 1), 2);
  EXPECT_EQ(count_schedules(4, 4), 2);
  EXPECT_EQ(count_schedules(4, 5), 3);
  EXPECT_EQ(count_schedules(4, 64), 4);
  EXPECT_EQ(count_schedules(4, 65), 5);
}

TEST(chunk_scheduler, every_pair_of_chunks_runs_on_different_threads_in_some_schedule) {
  for (const size_t team_size : {2, 3, 4, 7}) {
    for (const size_t chunk_count : {2, 3, 8, 9, 50, 65}) {
      std::vector<threads_t> threads_by_chunk(chunk_count);
      for (size_t index = 0; index < count_schedules(team_size, chunk_count); ++index) {
        chunk_scheduler_t scheduler(index);
        const threads_t assignees = assign_chunks(scheduler, team_size, chunk_count);
        for (size_t k = 0; k < chunk_count; ++k) threads_by_chunk[k].push_back(assignees[k]);
      }
      std::ranges::sort(threads_by_chunk);
      EXPECT_EQ(std::ranges::adjacent_find(threads_by_chunk), threads_by_chunk.end())
          << team_size << " threads, " << chunk_count << " chunks";
    }
  }
}

// A single construct can race with a masked one, which always runs on thread 0.
TEST(chunk_scheduler, the_first_chunk_runs_both_on_and_off_thread_0) {
  EXPECT_FALSE(chunk_scheduler_t(0).can_take_chunk(0, 4));
  EXPECT_TRUE(chunk_scheduler_t(1).can_take_chunk(0, 4));
}

TEST(chunk_scheduler, a_reset_restarts_the_assignment_and_preserves_the_schedule_count) {
  chunk_scheduler_t scheduler(0);
  assign_chunks(scheduler, 2, 5);
  scheduler.reset_chunk_index();
  EXPECT_EQ(assign_chunks(scheduler, 2, 2), (threads_t{1, 0}));
  EXPECT_EQ(scheduler.schedule_count(), 4);
}

TEST(chunk_scheduler, disabling_the_schedule_makes_every_thread_eligible) {
  chunk_scheduler_t scheduler(1);
  scheduler.disable_schedule();
  EXPECT_EQ(list_eligible_threads(scheduler, 3), (threads_t{0, 1, 2}));
}

}  // namespace
}  // namespace layerprof
