// Parallel over filters. Each thread reads every image and its own channels of grads_in.

#include <omp.h>

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(conv_layer_t<T>& layer) {
#pragma omp parallel
  {
    const range_t filters = all(layer.filters()).part(omp_get_thread_num(), omp_get_num_threads());
    layer.fix_biases(layer.grads_in, filters);
    fix_weights_block(layer, all(layer.window.size), filters);
  }
}

const bool added = add_variant<conv_layer_t>(function_t::fix_weights, "n",
                                             [](auto& layer) { fix_weights(layer); });

}  // namespace
}  // namespace layerprof
