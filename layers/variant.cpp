#include "layers/variant.hpp"

#include <algorithm>
#include <stdexcept>

namespace layerprof {

namespace {

template <class Iterator>
const variant_t* find_first_match(const Iterator& begin, const Iterator& end,
                                  std::string_view layer_type, function_t function,
                                  std::string_view name) {
  const Iterator match = std::find_if(begin, end, [&](const variant_t& variant) {
    return variant.layer_type == layer_type && variant.function == function && variant.name == name;
  });
  return match != end ? &*match : nullptr;
}

}  // namespace

const variant_t* look_up_variant(std::string_view layer_type, function_t function,
                                 std::string_view name) {
  return find_first_match(all_variants().rbegin(), all_variants().rend(), layer_type, function,
                          name);
}

std::vector<variant_t>& all_variants() {
  static std::vector<variant_t> variants;
  return variants;
}

bool add_kernels(const char* layer_type, function_t function, const char* name,
                 const variant_traits_t& traits, kernel_t<float> f32, kernel_t<double> f64) {
  all_variants().push_back({layer_type, function, name, traits, {f32, f64}});
  return true;
}

const variant_t& find_variant(std::string_view layer_type, function_t function,
                              std::string_view name) {
  if (const variant_t* match = look_up_variant(layer_type, function, name)) return *match;
  std::string choices;
  for (const variant_t& variant : all_variants()) {
    if (variant.layer_type == layer_type && variant.function == function) {
      choices += (choices.empty() ? "" : ", ") + variant.name;
    }
  }
  throw std::invalid_argument(std::string(layer_type) +
                              "::" + std::string(get_function_name(function)) +
                              " has no variant '" + std::string(name) + "'; it has " +
                              (choices.empty() ? "none" : choices));
}

const variant_t& find_reference(std::string_view layer_type, function_t function) {
  for (const char* name : {"reference", "baseline"}) {
    const variant_t* builtin =
        find_first_match(all_variants().begin(), all_variants().end(), layer_type, function, name);
    if (builtin != nullptr) return *builtin;
  }
  return find_variant(layer_type, function, "baseline");  // throws, listing the available variants
}

}  // namespace layerprof
