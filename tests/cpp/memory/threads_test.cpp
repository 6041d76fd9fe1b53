// Tests of multithreaded behavior: sharing in the cache hierarchy, and race detection.

#include <gtest/gtest.h>

#include "harness/memory/hierarchy.hpp"
#include "harness/memory/race_detector.hpp"

namespace layerprof {
namespace {

access_t make_access(address_t address, std::uint8_t thread,
                     access_kind_t kind = access_kind_t::read) {
  return {address, thread, 8, thread, kind, false};
}

constexpr access_kind_t write = access_kind_t::write;

machine_t make_machine(size_t cores, size_t line_bytes = 64) {
  return {line_bytes, cores, {8, 8}, geometry_t{32, 8}, geometry_t{128, 8}};
}

TEST(hierarchy, a_level_hits_if_the_data_fits) {
  for (const size_t lines : {8, 32, 128, 256}) {
    hierarchy_t caches(make_machine(1));
    for (size_t k = 0; k < lines; ++k) caches.access(make_access(64 * k, 0));
    for (size_t k = 0; k < lines; ++k) {
      const access_result_t outcome = caches.access(make_access(64 * k, 0));
      EXPECT_EQ(outcome.l1_miss, lines > 8);
      EXPECT_EQ(outcome.l2_miss, lines > 32);
      EXPECT_EQ(outcome.l3_miss, lines > 128);
    }
  }
}

TEST(hierarchy, cores_share_only_l3_and_sibling_threads_share_every_level) {
  hierarchy_t caches(make_machine(2));
  caches.access(make_access(0, 0));
  const access_result_t other_core = caches.access(make_access(0, 1));
  EXPECT_TRUE(other_core.l1_miss && other_core.l2_miss && !other_core.l3_miss);
  EXPECT_FALSE(caches.access(make_access(0, 0)).l1_miss);  // reads do not invalidate
  caches.access(make_access(64, 0, write));
  EXPECT_FALSE(caches.access(make_access(64, 2, write)).l1_miss);
}

TEST(hierarchy, thread_placement_matches_libgomp) {
  const auto format_core_assignment = [](size_t threads, bool pinned) {
    machine_t four_cores = make_machine(4);
    four_cores.pinned_threads = pinned ? threads : 0;
    std::string text;
    for (size_t t = 0; t < threads; ++t) text += std::to_string(four_cores.get_core(t));
    return text;
  };
  EXPECT_EQ(format_core_assignment(3, true), "012");
  EXPECT_EQ(format_core_assignment(6, true), "012301");
  EXPECT_EQ(format_core_assignment(8, true), "00112233");
  EXPECT_EQ(format_core_assignment(10, true), "0011223301");
  EXPECT_EQ(format_core_assignment(8, false), "01230123");
}

TEST(hierarchy, alternating_writers_miss_with_true_or_false_sharing) {
  for (const size_t line_bytes : {16, 64, 256}) {
    for (const size_t distance : {size_t{0}, size_t{8}, line_bytes}) {
      hierarchy_t caches(make_machine(2, line_bytes));
      const address_t first = 3 * line_bytes;
      caches.access(make_access(first, 0, write));
      caches.access(make_access(first + distance, 1, write));
      for (std::uint8_t turn = 0; turn < 10; ++turn) {
        const std::uint8_t thread = turn % 2;
        const access_result_t outcome =
            caches.access(make_access(first + thread * distance, thread, write));
        ASSERT_EQ(outcome.l1_miss, distance < line_bytes);
        if (!outcome.l1_miss) continue;
        EXPECT_EQ(outcome.sharing,
                  distance == 0 ? sharing_t::true_sharing : sharing_t::false_sharing);
        EXPECT_EQ(outcome.other_thread, 1 - thread);
      }
    }
  }
}

TEST(race_detector, a_race_needs_overlap_two_threads_a_write_and_a_non_atomic_access) {
  const auto is_race = [](const access_t& first, const access_t& second) {
    race_detector_t detector(2);
    detector.access(first);
    return detector.access(second).has_value();
  };
  EXPECT_TRUE(is_race(make_access(0, 0, write), make_access(4, 1)));
  EXPECT_TRUE(is_race(make_access(0, 0), make_access(0, 1, write)));
  EXPECT_TRUE(is_race(make_access(0, 0, access_kind_t::atomic_write), make_access(0, 1)));
  EXPECT_FALSE(is_race(make_access(0, 0), make_access(0, 1)));
  EXPECT_FALSE(is_race(make_access(0, 0, write), make_access(8, 1, write)));
  EXPECT_FALSE(is_race(make_access(0, 0, write), make_access(0, 0, write)));
  EXPECT_FALSE(is_race(make_access(0, 0, access_kind_t::atomic_write),
                       make_access(0, 1, access_kind_t::atomic_write)));
}

TEST(race_detector, a_lock_orders_only_accesses_before_its_release) {
  race_detector_t detector(3);
  const int lock = 0, other_lock = 0;
  detector.access(make_access(0, 0, write));
  detector.release(0, &lock);
  detector.access(make_access(8, 0, write));
  detector.acquire(1, &lock);
  detector.acquire(2, &other_lock);
  EXPECT_FALSE(detector.access(make_access(0, 1)));
  EXPECT_TRUE(detector.access(make_access(8, 1)));
  EXPECT_TRUE(detector.access(make_access(0, 2)));
}

TEST(race_detector, a_barrier_or_an_allocation_clears_the_history) {
  race_detector_t detector(2);
  detector.access(make_access(0, 0, write));
  detector.record_barrier();
  EXPECT_FALSE(detector.access(make_access(0, 1, write)));
  detector.access(make_access(8, 1, write));
  detector.clear_range(0, 8);
  EXPECT_FALSE(detector.access(make_access(0, 0, write)));
  EXPECT_TRUE(detector.access(make_access(8, 0, write)));
}

}  // namespace
}  // namespace layerprof
