#pragma once

// The single definition of when two results agree.

#include <vector>

#include "harness/workloads/buffer.hpp"

namespace layerprof {

// A value agrees if |actual - expected| <= absolute + relative * |expected|.
struct tolerance_t {
  double relative = 0, absolute = 0;
};

// Returns the tolerance for sums of `term_count` terms: reordering such a sum changes it by about
// sqrt(term_count) rounding errors. `min_magnitude` is a magnitude that the terms are known to
// have, even if they cancel. The tolerance of an integer buffer is zero.
tolerance_t compute_rounding_tolerance(const buffer_t& buffer, size_t term_count,
                                       double min_magnitude = 0);

struct mismatch_t {
  size_t index;
  double actual, expected, tolerance;
  double error;  // infinite unless both values are finite
};

// Returns up to `max_count` scalars, starting at `first_index`, in which `actual` differs from
// `expected` by more than `tolerance`. An infinity equals only itself. Two NaNs are equal if their
// bits match or if neither is the checker's poison value.
std::vector<mismatch_t> find_mismatches(const buffer_t& expected, const void* actual,
                                        tolerance_t tolerance, size_t first_index = 0,
                                        size_t max_count = ~size_t{0});

// Returns the mismatch with the largest ratio of error to tolerance. `mismatches` is not empty.
const mismatch_t& find_worst_mismatch(const std::vector<mismatch_t>& mismatches);

}  // namespace layerprof
