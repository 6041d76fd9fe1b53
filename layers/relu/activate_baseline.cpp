// Serial.

#include "layers/relu/relu_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(relu_layer_t<T>& layer) {
  for (size_t k = 0; k < layer.in.size(); ++k) layer.out[k] = layer.in[k] < 0 ? 0 : layer.in[k];
}

const bool added = add_variant<relu_layer_t>(function_t::activate, "baseline",
                                             [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
