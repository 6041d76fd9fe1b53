// Parallel over the window's rows, which are few and rarely divide evenly among threads.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(conv_layer_t<T>& layer) {
  layer.fix_biases(layer.grads_in, all(layer.filters()));
#pragma omp parallel for
  for (size_t ky = 0; ky < layer.window.size; ++ky) {
    fix_weights_block(layer, only(ky), all(layer.filters()));
  }
}

const bool added = add_variant<conv_layer_t>(function_t::fix_weights, "y",
                                             [](auto& layer) { fix_weights(layer); });

}  // namespace
}  // namespace layerprof
