// Serial. Each input pixel reads the weights of every tap that covers it.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(conv_layer_t<T>& layer) {
  calc_grads_block(layer, all(layer.batch()), all(layer.in_height()));
}

const bool added = add_variant<conv_layer_t>(function_t::calc_grads, "baseline",
                                             [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
