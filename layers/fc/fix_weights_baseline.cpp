// Serial. One pass over the weights, in storage order.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(fc_layer_t<T>& layer) {
  layer.set_act_grad();
  layer.fix_biases(layer.act_grad, all(layer.outputs()));
  fix_weights_block(layer, all(layer.outputs()), all(layer.inputs()));
}

const bool added = add_variant<fc_layer_t>(function_t::fix_weights, "baseline",
                                           [](auto& layer) { fix_weights(layer); });

}  // namespace
}  // namespace layerprof
