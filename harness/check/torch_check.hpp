#pragma once

// Compares a user's kernel for a PyTorch layer with the outputs that PyTorch computed.

#include <algorithm>
#include <format>

#include "harness/check/checker.hpp"
#include "harness/workloads/torch_kernel.hpp"

namespace layerprof {

// Runs every test case of `kernel`: the recorded one with `first_call`, and the others with
// `later_call`. Afterwards the buffers hold the recorded inputs again.
inline check_result_t compare_with_torch(torch_kernel_t& kernel, const call_t& first_call,
                                         const call_t& later_call,
                                         std::optional<tolerance_t> tolerance, bool is_later_call) {
  // Two implementations of exp, erf or tanh differ by several rounding errors, even without a sum.
  constexpr size_t min_term_count = 16;
  const auto test_cases = kernel.list_test_cases();
  check_result_t result;
  for (const auto& test_case : test_cases) {
    kernel.load_inputs(test_case);
    result = compare_with_reference(
        {.buffers = [&] { return kernel.buffers(); },
         .variant = &test_case == &test_cases.front() ? first_call : later_call,
         .reference = [&] { kernel.load_outputs(test_case); },
         .restore = [] {},  // the reference reads no buffer
         .terms = std::max(kernel.work().terms, min_term_count),
         .is_seeded = true},
        tolerance, is_later_call);
    if (result.failure.empty()) continue;
    result.failure =
        std::format("it differs from PyTorch on {}: {}", test_case.description, result.failure);
    if (const std::string names = kernel.format_unbound_parameters(); !names.empty())
      result.failure += "; buffers() does not list the layer's " + names;
    break;
  }
  kernel.load_inputs(test_cases.front());
  return result;
}

}  // namespace layerprof
