#pragma once

// Applies the checker to the NumPy arrays of layerprof/worker/python/agreement.py.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "harness/check/checker.hpp"

namespace layerprof {

// Returns a view of `array`, which is C-contiguous and has one of the types `T, Others...`.
template <class T, class... Others>
buffer_t view_array(const std::string& name, use_t use, const pybind11::buffer_info& array) {
  if (array.item_type_is_equivalent_to<T>()) {
    buffer_t buffer(name, use, static_cast<T*>(array.ptr), array.size);
    buffer.extents.assign(array.shape.begin(), array.shape.end());
    return buffer;
  }
  if constexpr (sizeof...(Others) > 0) return view_array<Others...>(name, use, array);
  throw std::invalid_argument(name + " has the unsupported format " + array.format);
}

// Returns the first difference between the values that `variant` and `reference` write to
// `outputs`, or "". `restore` restores `inputs`, which the checker perturbs. `tolerance` is
// (relative, absolute).
inline std::string compare_arrays(
    const std::vector<pybind11::buffer>& inputs,
    const std::vector<std::pair<std::string, pybind11::buffer>>& outputs,
    const pybind11::function& variant, const pybind11::function& reference,
    const pybind11::function& restore, size_t terms,
    std::optional<std::pair<double, double>> tolerance) {
  constexpr auto view = view_array<float, double, long double, std::int64_t, std::uint64_t>;
  std::vector<buffer_t> buffers;
  buffers.reserve(inputs.size() + outputs.size());
  for (const auto& array : inputs) buffers.push_back(view("input", use_t::read, array.request()));
  for (const auto& [name, array] : outputs) {
    buffers.push_back(view(name, use_t::write, array.request(true)));
  }
  const comparison_t comparison{.buffers = [&] { return buffers; },
                                .variant = [&] { variant(); },
                                .reference = [&] { reference(); },
                                .restore = [&] { restore(); },
                                .terms = terms,
                                .is_seeded = true};
  const auto to_tolerance = [](auto pair) { return tolerance_t{pair.first, pair.second}; };
  return compare_with_reference(comparison, tolerance.transform(to_tolerance), false).failure;
}

}  // namespace layerprof
