// Parallel over images, so the batch size limits the number of busy threads.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
#pragma omp parallel for
  for (size_t b = 0; b < layer.batch(); ++b) {
    activate_block(layer, only(b), all(layer.out_height()), all(layer.filters()));
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::activate, "b", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
