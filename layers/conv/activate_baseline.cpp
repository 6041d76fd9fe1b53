// Serial. Each output pixel reads all the weights.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
  activate_block(layer, all(layer.batch()), all(layer.out_height()), all(layer.filters()));
}

const bool added = add_variant<conv_layer_t>(function_t::activate, "baseline",
                                             [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
