#pragma once

// Compares a variant with the reference. The variant runs first, so it cannot reuse results that
// the reference left in scratch buffers, static variables or freed memory.

#include "harness/check/agreement.hpp"
#include "harness/check/stored_reference.hpp"
#include "harness/workloads/workload.hpp"

namespace layerprof {

// A call to compare: a workload's call, or one layer function of a training step.
struct comparison_t {
  std::function<std::vector<buffer_t>()> buffers;
  call_t variant;
  call_t reference;
  call_t restore;  // restores the buffers that either call updates
  size_t terms;
  // The inputs are seeded random values, so the median output estimates the magnitude of the terms
  // of every output.
  bool is_seeded = false;
  std::function<std::string()> user_check{};
  // Results that an earlier comparison stored there can only let the variant pass. Any mismatch is
  // judged by a new run of the reference.
  reference_location_t reference_location{};
};

struct check_result_t {
  std::string failure{};   // empty if the check passed
  bool compared = false;   // whether at least one output was compared
  bool repeatable = true;  // whether the reference is deterministic
};

// Runs the variant and the reference, and returns the first failure. Without a `tolerance`, an
// output may differ by the rounding error of a sum of its magnitude, or by as much as rounding
// changes the reference's output. `is_later_call` selects a different poison byte.
check_result_t compare_with_reference(const comparison_t& comparison,
                                      std::optional<tolerance_t> tolerance, bool is_later_call);

}  // namespace layerprof
