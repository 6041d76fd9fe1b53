#include "harness/memory/cache.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "layers/random.hpp"

namespace layerprof {
namespace {

// A cache with the way hints that hierarchy_t would store for it.
struct hinted_cache_t {
  explicit hinted_cache_t(const geometry_t& geometry) : cache(geometry) {}
  bool touch(line_t line) { return cache.touch(line, ways[line]); }
  bool remove(line_t line) { return cache.remove_lines(line, 1, &ways[line]) != 0; }

  cache_t cache;
  std::map<line_t, cache_t::way_t> ways;
};

size_t count_cyclic_misses(const geometry_t& geometry, size_t passes, line_t lines,
                           line_t stride = 1) {
  hinted_cache_t cache(geometry);
  size_t misses = 0;
  for (size_t pass = 0; pass < passes; ++pass) {
    for (line_t k = 0; k < lines; ++k) misses += cache.touch(k * stride) ? 0 : 1;
  }
  return misses;
}

TEST(cache, a_cycle_misses_once_if_it_fits_and_always_otherwise) {
  for (const policy_t policy : {policy_t::lru, policy_t::tree_plru}) {
    EXPECT_EQ(count_cyclic_misses({512, 8, policy}, 5, 512), 512);
    EXPECT_EQ(count_cyclic_misses({512, 8, policy}, 5, 1024), 5 * 1024);
  }
}

TEST(cache, one_line_over_capacity_thrashes_only_its_set) {
  EXPECT_EQ(count_cyclic_misses({512, 8}, 5, 513), 513 + 4 * 9);
  EXPECT_EQ(count_cyclic_misses({768, 12}, 5, 769), 769 + 4 * 13);
  EXPECT_EQ(count_cyclic_misses({24, 8}, 5, 25), 25 + 4 * 9);  // three sets
  EXPECT_EQ(count_cyclic_misses({512, 512}, 5, 513), 5 * 513);
}

TEST(cache, a_stride_equal_to_the_set_count_uses_one_set) {
  EXPECT_EQ(count_cyclic_misses({512, 8}, 5, 8, 64), 8);
  EXPECT_EQ(count_cyclic_misses({512, 8}, 5, 9, 64), 5 * 9);
  EXPECT_EQ(count_cyclic_misses({512, 8}, 5, 9, 65), 9);
  EXPECT_EQ(count_cyclic_misses({512, 1}, 5, 2, 512), 5 * 2);
}

TEST(cache, tree_plru_evicts_from_the_less_recently_used_half) {
  hinted_cache_t cache({4, 4, policy_t::tree_plru});
  for (const line_t line : {0, 1, 2, 3, 0, 4}) cache.touch(line);
  EXPECT_FALSE(cache.remove(2));  // LRU would have evicted line 1
  for (const line_t line : {0, 1, 3, 4}) EXPECT_TRUE(cache.remove(line));
}

TEST(cache, an_invalidated_way_is_the_next_victim) {
  for (const policy_t policy : {policy_t::lru, policy_t::tree_plru}) {
    hinted_cache_t cache({4, 4, policy});
    for (const line_t line : {0, 1, 2, 3}) cache.touch(line);
    EXPECT_TRUE(cache.remove(3));
    EXPECT_FALSE(cache.touch(9));
    for (const line_t line : {0, 1, 2, 9}) EXPECT_TRUE(cache.touch(line));
  }
}

TEST(cache, lru_agrees_with_a_list_on_random_touches_and_removals) {
  for (const size_t ways : {1, 2, 3, 8, 12, 16, 20}) {
    hinted_cache_t cache({3 * ways, ways});
    std::array<std::vector<line_t>, 3> sets;  // oldest first
    for (size_t step = 0; step < 5000; ++step) {
      const auto line = static_cast<line_t>(random_bits(step) % (6 * ways));
      std::vector<line_t>& set = sets[line % 3];
      const bool is_present = std::erase(set, line) == 1;
      if (step % 7 == 0) {
        ASSERT_EQ(cache.remove(line), is_present) << ways << " ways, step " << step;
        continue;
      }
      ASSERT_EQ(cache.touch(line), is_present) << ways << " ways, step " << step;
      set.push_back(line);
      if (set.size() > ways) set.erase(set.begin());
    }
  }
}

}  // namespace
}  // namespace layerprof
