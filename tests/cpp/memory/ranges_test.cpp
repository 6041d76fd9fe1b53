// An access to a range of lines has the same results as accesses to its lines, one by one.

#include <gtest/gtest.h>

#include <random>

#include "harness/memory/hierarchy.hpp"

namespace layerprof {
namespace {

std::array<mask_t, 6> to_masks(const range_result_t& result) {
  return {result.l1_misses, result.l2_misses,    result.l3_misses,
          result.conflict,  result.true_sharing, result.false_sharing};
}

void expect_equal_results(const machine_t& machine) {
  hierarchy_t by_range(machine), by_line(machine);
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  const size_t line_bytes = machine.line_bytes, group_bytes = group_lines * line_bytes;
  for (int step = 0; step < 3000; ++step) {
    range_access_t access{random() % (3 * group_bytes), 0, 0,
                          static_cast<std::uint8_t>(random() % 3), random() % 2 == 0};
    access.bytes = std::min(1 + random() % (step % 2 == 0 ? 8 : 12 * line_bytes),
                            group_bytes - access.address % group_bytes);
    const std::array actual = to_masks(by_range.access_range<false>(access));
    std::array<mask_t, 6> expected{};
    for (const address_t end = access.address + access.bytes; access.address < end;
         access.address += access.bytes) {
      access.bytes = std::min(end - access.address, line_bytes - access.address % line_bytes);
      if (by_line.try_local_hit(access)) continue;
      const std::array masks = to_masks(by_line.access_range<true>(access));
      for (size_t index = 0; index < masks.size(); ++index) expected[index] |= masks[index];
    }
    ASSERT_EQ(actual, expected) << "step " << step;
  }
}

TEST(ranges, equal_their_lines_for_every_policy_and_line_size) {
  for (const size_t line_bytes : {16, 64, 256}) {
    expect_equal_results({line_bytes, 3, {32, 4}, geometry_t{60, 20}, geometry_t{144, 12}});
    expect_equal_results(
        {line_bytes, 2, {64, 8, policy_t::tree_plru}, geometry_t{128, 16, policy_t::tree_plru}});
    expect_equal_results({line_bytes, 1, {128, 2}});
  }
}

TEST(ranges, a_batch_equals_its_accesses) {
  const machine_t machine{
      64, 1, {32, 4}, geometry_t{64, 8, policy_t::tree_plru}, geometry_t{144, 12}};
  hierarchy_t by_batch(machine), by_line(machine);
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  for (const size_t size : {size_t{1}, size_t{100}, hierarchy_t::max_batch_size}) {
    std::vector<line_access_t> batch;
    std::vector<std::array<mask_t, 6>> expected, actual(size);
    for (std::uint32_t site = 0; site < size; ++site) {
      batch.push_back({random() % (site % 2 == 0 ? 16 : 300), site});
      expected.push_back(
          to_masks(by_line.access_range<true>({64 * batch.back().line, 1, site, 0, false})));
    }
    by_batch.access_batch(batch, 0, [&](const line_access_t& access, const range_result_t& result) {
      actual[access.site] = to_masks(result);
    });
    EXPECT_EQ(actual, expected) << "a batch of " << size;
  }
}

TEST(ranges, a_core_hits_only_in_the_l3_of_its_own_block) {
  hierarchy_t caches({64, 4, {8, 8}, {}, geometry_t{64, 8}, 0, 2});
  for (std::uint8_t thread = 0; thread < 4; ++thread)
    EXPECT_EQ(caches.access_range<false>({0, 128, 0, thread, false}).l3_misses,
              thread % 2 == 0 ? 3 : 0);
}

}  // namespace
}  // namespace layerprof
