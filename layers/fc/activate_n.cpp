// Parallel over outputs. Each row of weights is reused for the whole batch while it is cached.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(fc_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t n = 0; n < layer.outputs(); ++n) activate_block(layer, all(layer.batch()), only(n));
}

const bool added =
    add_variant<fc_layer_t>(function_t::activate, "n", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
