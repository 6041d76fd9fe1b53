#include "harness/check/agreement.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "harness/check/numbers.hpp"
#include "layers/random.hpp"

namespace layerprof {
namespace {

std::vector<double> make_seeded_values() {
  std::vector<double> values(100);
  fill_uniform(values.data(), values.size(), 1, 1);
  return values;
}

std::vector<mismatch_t> compare_values(std::vector<double> expected,
                                       const std::vector<double>& actual) {
  const buffer_t result("result", use_t::write, expected);
  return find_mismatches(result, actual.data(), compute_rounding_tolerance(result, 4096));
}

std::vector<mismatch_t> compare_with_seeded(const std::vector<double>& actual) {
  return compare_values(make_seeded_values(), actual);
}

TEST(Agreement, AcceptsRounding) {
  auto actual = make_seeded_values();
  for (double& value : actual) value = std::nextafter(value, 2.0);
  EXPECT_TRUE(compare_with_seeded(actual).empty());
}

TEST(Agreement, RejectsZeros) {
  EXPECT_EQ(compare_with_seeded(std::vector<double>(100)).size(), 100);
}

TEST(Agreement, NamesTheWorstElementAndRanksNaNWorstOfAll) {
  auto actual = make_seeded_values();
  actual[3] += 1e-9;
  actual[7] += 1e-6;
  EXPECT_EQ(find_worst_mismatch(compare_with_seeded(actual)).index, 7);
  actual[50] = std::nan("");
  EXPECT_EQ(find_worst_mismatch(compare_with_seeded(actual)).index, 50);
}

TEST(Agreement, ALargeElementDoesNotWidenTheToleranceOfOthers) {
  for (const double large : {1e300, double{INFINITY}, std::nan("")}) {
    EXPECT_EQ(compare_values({1, 2, large}, {1, 2.001, large}).size(), 1);
    EXPECT_TRUE(compare_values({0.3, large}, {0.1 + 0.2, large}).empty());
  }
}

TEST(Agreement, InfinityEqualsOnlyItself) {
  EXPECT_EQ(compare_values({INFINITY, INFINITY, 1e308}, {-INFINITY, 1e308, INFINITY}).size(), 3);
}

TEST(Agreement, PoisonDiffersFromAComputedNaN) {
  std::vector<double> poisoned(2);
  poison_t(false).fill({"", use_t::write, poisoned});
  EXPECT_TRUE(compare_values(poisoned, poisoned).empty());
  EXPECT_EQ(compare_values({std::nan(""), 1}, poisoned).size(), 2);
}

TEST(Agreement, NoiseIsSmallAndReversible) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    auto values = make_seeded_values();
    const buffer_t buffer("", use_t::read, values);
    toggle_noise(buffer, 1e-13, seed);
    EXPECT_NE(values, make_seeded_values());
    EXPECT_TRUE(compare_with_seeded(values).empty());
    toggle_noise(buffer, 1e-13, seed);
    EXPECT_EQ(values, make_seeded_values());
  }
}

}  // namespace
}  // namespace layerprof
