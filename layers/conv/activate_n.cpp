// Parallel over filters. Each thread reads every image and its own slice of the weights.

#include <omp.h>

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
#pragma omp parallel
  {
    const range_t filters = all(layer.filters()).part(omp_get_thread_num(), omp_get_num_threads());
    activate_block(layer, all(layer.batch()), all(layer.out_height()), filters);
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::activate, "n", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
