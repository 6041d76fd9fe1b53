// Serial.

#include "layers/dropout/dropout_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(dropout_layer_t<T>& layer) {
  const dropout_draw_t draw = layer.draw();
  for (size_t k = 0; k < layer.in.size(); ++k) {
    layer.mask[k] = draw.factor<T>(k);
    layer.out[k] = layer.mask[k] * layer.in[k];
  }
}

const bool added = add_variant<dropout_layer_t>(function_t::activate, "baseline",
                                                [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
