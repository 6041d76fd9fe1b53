// Parallel over the tiles. Every tile adds to all of grads_out, so it sums into a private copy and
// merges that under a lock.

#include <algorithm>

#include "layers/fc/fc_layer.hpp"

namespace layerprof {
namespace {

constexpr size_t tile = 4;

template <class T>
void calc_grads(fc_layer_t<T>& layer) {
  const size_t batch = layer.batch(), inputs = layer.inputs(), outputs = layer.outputs();
  layer.grads_out.clear();
  layer.set_act_grad();

#pragma omp parallel for
  for (size_t nn = 0; nn < outputs; nn += tile) {
    tensor_t<T> copy(layer.grads_out.shape());
    for (size_t b = 0; b < batch; ++b) {
      for (size_t n = nn; n < std::min(nn + tile, outputs); ++n) {
        const T grad = layer.act_grad(b, n);
        const T* weights = layer.weights.row(n);
        T* sums = copy.row(b);
        for (size_t i = 0; i < inputs; ++i) sums[i] += grad * weights[i];
      }
    }
    T* total = layer.grads_out.data();
#pragma omp critical
    for (size_t k = 0; k < batch * inputs; ++k) total[k] += copy[k];
  }
}

const bool added =
    add_variant<fc_layer_t>(function_t::calc_grads, "nn", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
