#include "harness/memory/reuse.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "layers/random.hpp"

namespace layerprof {
namespace {

// There are enough steps to compact the timestamps twice.
TEST(reuse, distances_agree_with_a_stack) {
  reuse_distance_t distances;
  std::vector<line_t> stack;  // newest last
  for (size_t step = 0; step < 40'000; ++step) {
    const auto line = static_cast<line_t>(random_bits(step) % (step % 3 == 0 ? 200 : 4));
    const auto match = std::find(stack.rbegin(), stack.rend(), line);
    const bool is_first_use = match == stack.rend();
    const size_t expected = is_first_use ? reuse_distance_t::first_use : match - stack.rbegin();
    ASSERT_EQ(distances.touch(line), expected) << "step " << step;
    if (!is_first_use) stack.erase(std::next(match).base());
    stack.push_back(line);
  }
}

TEST(reuse, working_set_and_miss_curve_knee_equal_the_cycle_length) {
  reuse_distance_t distances;
  reuse_histogram_t histogram;
  for (line_t k = 0; k < 3 * 512; ++k) histogram.add(distances.touch(k % 512));
  EXPECT_EQ(histogram.compute_working_set(), 512);
  EXPECT_EQ(histogram.compute_miss_curve().back().lines, 512);
  for (const auto& [lines, misses] : histogram.compute_miss_curve())
    EXPECT_EQ(misses, lines < 512 ? 3 * 512 : 512);
}

TEST(reuse, a_stencil_working_set_ignores_immediate_reuse) {
  reuse_distance_t distances;
  reuse_histogram_t histogram;
  constexpr line_t row = 100;
  for (line_t line = 0; line < 20 * row; ++line) {
    for (line_t k = 0; k < 8 * 3; ++k) histogram.add(distances.touch(line + k % 3 * row));
  }
  EXPECT_NEAR(static_cast<double>(histogram.compute_working_set()), 3 * row, 3);
}

}  // namespace
}  // namespace layerprof
