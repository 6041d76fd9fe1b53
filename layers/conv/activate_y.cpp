// Parallel over output rows. Each thread reads all the weights and a band of every image.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t y = 0; y < layer.out_height(); ++y) {
    activate_block(layer, all(layer.batch()), only(y), all(layer.filters()));
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::activate, "y", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
