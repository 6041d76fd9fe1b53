// Parallel over images.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(conv_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t b = 0; b < layer.batch(); ++b) {
    calc_grads_block(layer, only(b), all(layer.in_height()));
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::calc_grads, "b", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
