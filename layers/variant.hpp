#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "layers/layer.hpp"

namespace layerprof {

// A variant's entry point for element type T.
template <class T>
using kernel_t = void (*)(layer_t<T>&);

// Optional properties of a variant, passed to add_variant().
struct variant_traits_t {
  std::vector<std::string> params{};    // the names of the layer.params that it reads
  bool follows_isa = false;             // whether it dispatches on use_isa() at run time
  const char* file = __builtin_FILE();  // the source file that registers it
};

// One implementation of one function of one layer type, compiled for float and double.
struct variant_t {
  std::string layer_type;
  function_t function;
  std::string name;
  variant_traits_t traits;
  std::tuple<kernel_t<float>, kernel_t<double>> kernels;

  // Returns the entry point for element type T.
  template <class T>
  kernel_t<T> kernel() const {
    return std::get<kernel_t<T>>(kernels);
  }
};

// The process-wide registry of variants, in order of registration.
std::vector<variant_t>& all_variants();

// Returns the matching variant, or null. If several have the same name, as when a recompiled file
// is loaded, returns the one registered last.
const variant_t* look_up_variant(std::string_view layer_type, function_t function,
                                 std::string_view name);

// As look_up_variant(), but throws std::invalid_argument, listing the available variants.
const variant_t& find_variant(std::string_view layer_type, function_t function,
                              std::string_view name);

// Returns the variant that all others are checked against: `reference` if it exists, otherwise
// `baseline`. A variant registered later under the same name does not replace it.
const variant_t& find_reference(std::string_view layer_type, function_t function);

// The non-template part of add_variant(). Inline, it would take a third of a variant's compile
// time.
bool add_kernels(const char* layer_type, function_t function, const char* name,
                 const variant_traits_t& traits, kernel_t<float> f32, kernel_t<double> f64);

// Registers `Kernel`, a captureless generic lambda that takes a Layer<T>&, as the variant `name` of
// `function`. Returns true, so that it can initialize a constant at namespace scope:
//
//   const bool added = add_variant<fc_layer_t>(
//       function_t::activate, "mine", [](auto& layer) { activate(layer); }, {.params = {"tile"}});
template <template <class> class Layer, class Kernel>
bool add_variant(function_t function, const char* name, Kernel /*kernel*/,
                 const variant_traits_t& traits = {}) {
  const auto call = []<class T>(layer_t<T>& layer) { Kernel{}(static_cast<Layer<T>&>(layer)); };
  return add_kernels(Layer<float>::type_name, function, name, traits, call, call);
}

}  // namespace layerprof
