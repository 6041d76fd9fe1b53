#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "layers/random.hpp"
#include "layers/settings.hpp"
#include "layers/tensor.hpp"

namespace layerprof {

// The functions that a variant can implement: the forward pass, the gradient with respect to the
// input, and the weight update. calc_grads_and_fix_weights is optional; if a variant provides it, a
// training step calls it instead of the two separate functions.
enum class function_t { activate, calc_grads, fix_weights, calc_grads_and_fix_weights };

// The functions that every layer type implements.
inline constexpr std::array all_functions = {function_t::activate, function_t::calc_grads,
                                             function_t::fix_weights};

// Returns the name of `function` as it appears in configs and results.
inline std::string_view get_function_name(function_t function) {
  constexpr std::array names = {"activate", "calc_grads", "fix_weights",
                                "calc_grads_and_fix_weights"};
  return names.at(static_cast<size_t>(function));
}

// A non-owning reference to a tensor, with the name that checks and traces report it by.
template <class T>
struct named_tensor_t {
  std::string_view name;
  tensor_t<T>* tensor;
};

// The tensors that one function of a layer accesses, and its operation count. Every variant of the
// function must conform to it.
template <class T>
struct operands_t {
  std::vector<named_tensor_t<T>> reads;    // must not be modified
  std::vector<named_tensor_t<T>> writes;   // fully overwritten; the previous contents are undefined
  std::vector<named_tensor_t<T>> updates;  // read and then written
  double flops = 0;                        // floating-point operations per call
  size_t terms = 1;  // the length of the longest sum in one result; sets the rounding tolerance
};

// The base class of all layers, with elements of type T (float or double).
//
// A layer holds only shapes and tensors; its variants (variant.hpp) contain the computation. A new
// layer has no memory until allocate() is called. The first axis of `in`, `out`, `grads_in` and
// `grads_out` is the batch.
template <class T>
class layer_t {
 public:
  tensor_t<T> in;
  tensor_t<T> out;
  tensor_t<T> grads_in;   // the loss's gradient w.r.t. `out`, from the next layer
  tensor_t<T> grads_out;  // the loss's gradient w.r.t. `in`, for the previous layer
  settings_t params;      // the variant's parameters, such as tile sizes

  virtual ~layer_t() = default;

  // The class name, such as "fc_layer_t", under which the layer's variants are registered.
  virtual std::string_view type() const = 0;
  // The tensors that `function` reads, writes and updates.
  virtual operands_t<T> operands(function_t function) = 0;

  // All tensors of the layer.
  virtual std::vector<named_tensor_t<T>> tensors() {
    return {{"in", &in}, {"out", &out}, {"grads_in", &grads_in}, {"grads_out", &grads_out}};
  }

  // Allocates zero-filled memory for each tensor that does not already own or borrow any.
  void allocate() {
    for (const auto& entry : tensors()) entry.tensor->allocate();
  }

  // Fills the inputs of `function` with non-zero pseudorandom values from `seed`, so that it can
  // run outside a model.
  virtual void fill_operands(function_t function, std::uint64_t seed) {
    const operands_t<T> function_operands = operands(function);
    for (const auto* group : {&function_operands.reads, &function_operands.updates}) {
      for (const auto& [name, tensor] : *group) {
        fill_uniform(tensor->data(), tensor->size(), seed++, get_fill_bound(name));
      }
    }
  }

  // The number of samples.
  size_t batch() const { return in.shape()[0]; }

 protected:
  layer_t(const shape_t& in_shape, const shape_t& out_shape)
      : in(tensor_t<T>::unallocated(in_shape)),
        out(tensor_t<T>::unallocated(out_shape)),
        grads_in(tensor_t<T>::unallocated(out_shape)),
        grads_out(tensor_t<T>::unallocated(in_shape)) {}

  // The operands of a layer without weights: activate maps `in` to `out`, calc_grads maps
  // `grads_in` to `grads_out`, and fix_weights is a no-op.
  operands_t<T> weightless_operands(function_t function, double flops_per_output) {
    if (function == function_t::fix_weights) return {};
    const bool forward = function == function_t::activate;
    operands_t<T> result;
    result.reads = {{forward ? "in" : "grads_in", forward ? &in : &grads_in}};
    result.writes = {{forward ? "out" : "grads_out", forward ? &out : &grads_out}};
    result.flops = flops_per_output * static_cast<double>(out.size());
    return result;
  }

  // The maximum magnitude of the pseudorandom values for the tensor `name`.
  virtual double get_fill_bound(std::string_view /*name*/) const { return 1; }
};

}  // namespace layerprof
