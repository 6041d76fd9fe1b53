// Parallel over the rows of grads_out. Adjacent threads read overlapping rows of grads_in.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(conv_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t y = 0; y < layer.in_height(); ++y) {
    calc_grads_block(layer, all(layer.batch()), only(y));
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::calc_grads, "y", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
