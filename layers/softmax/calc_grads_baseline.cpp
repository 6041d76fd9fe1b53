// Serial. An input's gradient is its probability times the difference between its incoming gradient
// and the probability-weighted mean of all incoming gradients.

#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(softmax_layer_t<T>& layer) {
  for (size_t b = 0; b < layer.batch(); ++b) {
    T mean = 0;
    for (size_t i = 0; i < layer.classes(); ++i) mean += layer.out(b, i) * layer.grads_in(b, i);
    for (size_t i = 0; i < layer.classes(); ++i) {
      layer.grads_out(b, i) = layer.out(b, i) * (layer.grads_in(b, i) - mean);
    }
  }
}

const bool added = add_variant<softmax_layer_t>(function_t::calc_grads, "baseline",
                                                [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
