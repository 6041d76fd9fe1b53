// The reference implementation, against which every other variant is checked:
// grads_out (batch, inputs) = act_grad (batch, outputs) x weights (outputs, inputs).

#include "layers/fc/fc_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(fc_layer_t<T>& layer) {
  layer.grads_out.clear();
  layer.set_act_grad();
  for (size_t n = 0; n < layer.outputs(); ++n) {
    for (size_t b = 0; b < layer.batch(); ++b) {
      for (size_t i = 0; i < layer.inputs(); ++i) {
        layer.grads_out(b, i) += layer.act_grad(b, n) * layer.weights(n, i);
      }
    }
  }
}

const bool added = add_variant<fc_layer_t>(function_t::calc_grads, "reference",
                                           [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
