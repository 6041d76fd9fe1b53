#pragma once

// The kernels behind layerprof.nn.convert. They take the addresses of dense f32 tensors with
// channels last, and the caller guarantees their sizes. Passing NumPy views instead would
// permanently make the storage of the user's tensors non-resizable.

#include <pybind11/stl.h>

#include "harness/bindings/fork.hpp"
#include "layers/inference/packed_conv.hpp"
#include "layers/pool/pool_layer.hpp"

namespace layerprof {

inline float* to_pointer(std::uintptr_t address) {
  return reinterpret_cast<float*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Runs `work` with the best instruction set, for which the weights are packed.
template <class Work>
void run_inference_kernel(int threads, const Work& work) {
  static const std::string best_isa = available_isas().front();
  const fork_guard_t guard;
  run_without_gil([&] {
    const isa_lock_t isa(best_isa);
    const thread_count_guard_t team(threads);
    work();
  });
}

inline void bind_inference(pybind11::module_& module) {
  using extents_t = std::array<size_t, 4>;
  using window_values_t = std::array<size_t, 3>;  // size, stride and pad
  using address_t = std::uintptr_t;

  const auto create = [](const extents_t& in_shape, size_t filters, const window_values_t& window,
                         address_t weights, address_t biases) {
    conv_layer_t<float> layer(shape_t(in_shape), filters, {window[0], window[1], window[2]},
                              biases != 0);
    layer.weights.borrow(to_pointer(weights));
    layer.biases.borrow(to_pointer(biases));
    std::unique_ptr<packed_conv_t> conv;
    run_inference_kernel(0, [&] { conv = std::make_unique<packed_conv_t>(layer); });
    return conv;
  };
  const auto activate = [](const packed_conv_t& conv, const extents_t& in_shape, address_t in,
                           address_t out, address_t residual, std::pair<float, float> bounds,
                           int threads) {
    run_inference_kernel(threads, [&] {
      conv.activate(shape_t(in_shape), to_pointer(in), to_pointer(out),
                    {to_pointer(residual), bounds.first, bounds.second});
    });
  };
  pybind11::class_<packed_conv_t>(module, "PackedConv")
      .def(pybind11::init(create))
      .def("activate", activate);

  module.def("max_pool", [](const extents_t& in_shape, const window_values_t& window, address_t in,
                            address_t out, int threads) {
    run_inference_kernel(threads, [&] {
      pool_layer_t<float> layer(shape_t(in_shape), {window[0], window[1], window[2]});
      thread_local scratch_t<float> winners;
      layer.in.borrow(to_pointer(in));
      layer.out.borrow(to_pointer(out));
      layer.winners.borrow(winners.get(layer.out.size()));
      find_variant(layer.type(), function_t::activate, "tuned").kernel<float>()(layer);
    });
  });
}

}  // namespace layerprof
