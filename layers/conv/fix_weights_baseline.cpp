// Serial. Each tap of the window makes one pass over the batch.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(conv_layer_t<T>& layer) {
  layer.fix_biases(layer.grads_in, all(layer.filters()));
  fix_weights_block(layer, all(layer.window.size), all(layer.filters()));
}

const bool added = add_variant<conv_layer_t>(function_t::fix_weights, "baseline",
                                             [](auto& layer) { fix_weights(layer); });

}  // namespace
}  // namespace layerprof
