#include "harness/check/agreement.hpp"

#include <algorithm>

#include "harness/check/numbers.hpp"

namespace layerprof {

tolerance_t compute_rounding_tolerance(const buffer_t& buffer, size_t term_count,
                                       double min_magnitude) {
  // Half-precision sums are normally accumulated in single precision, and rounded once. These
  // tolerances are 2 epsilon, and the smallest value that a GPU does not flush to zero.
  if (buffer.scalar_type.kind == scalar_type_t::float16) return {0x1p-9, 0x1p-24};
  if (buffer.scalar_type.kind == scalar_type_t::bfloat16) return {0x1p-6, 0x1p-126};
  constexpr double margin = 16;
  const double relative = margin * get_epsilon(buffer) * std::sqrt(static_cast<double>(term_count));
  if (relative == 0) return {};
  // Code that flushes denormals returns zero for anything below the smallest normal number.
  const double min_normal = buffer.scalar_type.bytes == sizeof(float)
                                ? std::numeric_limits<float>::min()
                                : std::numeric_limits<double>::min();
  return {relative, std::max(relative * min_magnitude, min_normal)};
}

std::vector<mismatch_t> find_mismatches(const buffer_t& expected, const void* actual,
                                        tolerance_t tolerance, size_t first_index,
                                        size_t max_count) {
  std::vector<mismatch_t> mismatches;
  if (expected.bytes() == 0 || std::memcmp(actual, expected.data, expected.bytes()) == 0)
    return mismatches;

  const auto is_poison = [&](const void* data, size_t index) {
    return poison_t(false).is_present_at(expected, data, index) ||
           poison_t::has_propagated_to(expected, data, index);
  };
  const auto get_max_error = [tolerance](auto expected_value) {
    return tolerance.absolute + tolerance.relative * std::abs(expected_value);
  };
  const auto compare_scalar = [&]<class T>(size_t index, T actual_value, T expected_value) {
    const T max_error = get_max_error(expected_value);
    const T error = std::abs(actual_value - expected_value);
    if (actual_value == expected_value || (std::isfinite(error) && error <= max_error)) return;
    const size_t bytes = expected.scalar_type.bytes, offset = index * bytes;
    if (std::isnan(actual_value) && std::isnan(expected_value)) {
      const auto* expected_bytes = static_cast<const char*>(expected.data);
      if (std::memcmp(static_cast<const char*>(actual) + offset, expected_bytes + offset, bytes) ==
          0)
        return;
      const bool is_opaque = expected.scalar_type.kind == scalar_type_t::opaque;
      if (!is_opaque && !is_poison(actual, index) && !is_poison(expected_bytes, index)) return;
    }
    mismatches.push_back({index, static_cast<double>(actual_value),
                          static_cast<double>(expected_value),
                          std::isfinite(error) ? static_cast<double>(max_error) : 0,
                          std::isfinite(error) ? static_cast<double>(error) : INFINITY});
  };
  const size_t count = expected.scalar_count();
  visit_floats(expected, expected.data, [&]<class T>(std::span<T> values) {
    using wide_t = std::common_type_t<T, double>;
    for (; first_index < count && mismatches.size() < max_count; ++first_index) {
      const wide_t actual_value = static_cast<const T*>(actual)[first_index];
      const wide_t expected_value = values[first_index];
      // Nearly every value passes this test, which fails for any infinity or NaN.
      if (std::abs(actual_value - expected_value) < get_max_error(expected_value)) continue;
      compare_scalar(first_index, actual_value, expected_value);
    }
  });
  for (; first_index < count && mismatches.size() < max_count; ++first_index) {
    compare_scalar(first_index, read_scalar(expected, actual, first_index),
                   read_scalar(expected, expected.data, first_index));
  }
  return mismatches;
}

const mismatch_t& find_worst_mismatch(const std::vector<mismatch_t>& mismatches) {
  return *std::ranges::max_element(mismatches, {}, [](const mismatch_t& mismatch) {
    return mismatch.tolerance > 0 ? mismatch.error / mismatch.tolerance : mismatch.error;
  });
}

}  // namespace layerprof
