// Serial.

#include "layers/dropout/dropout_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(dropout_layer_t<T>& layer) {
  for (size_t k = 0; k < layer.in.size(); ++k) {
    layer.grads_out[k] = layer.mask[k] * layer.grads_in[k];
  }
}

const bool added = add_variant<dropout_layer_t>(function_t::calc_grads, "baseline",
                                                [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
