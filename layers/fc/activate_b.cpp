// Parallel over the batch, so every thread reads all the weights.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(fc_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t b = 0; b < layer.batch(); ++b) activate_block(layer, only(b), all(layer.outputs()));
}

const bool added =
    add_variant<fc_layer_t>(function_t::activate, "b", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
