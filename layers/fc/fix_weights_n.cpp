// Parallel over outputs, so each thread updates whole rows of the weights.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(fc_layer_t<T>& layer) {
  layer.set_act_grad();
  layer.fix_biases(layer.act_grad, all(layer.outputs()));
#pragma omp parallel for
  for (size_t n = 0; n < layer.outputs(); ++n)
    fix_weights_block(layer, only(n), all(layer.inputs()));
}

const bool added =
    add_variant<fc_layer_t>(function_t::fix_weights, "n", [](auto& layer) { fix_weights(layer); });

}  // namespace
}  // namespace layerprof
