// Parallel over the innermost loop. Threads write disjoint columns and need no lock, but the team
// forks and joins once for every row of weights and every sample of the batch.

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

  for (size_t nn = 0; nn < outputs; nn += tile) {
    for (size_t b = 0; b < batch; ++b) {
      for (size_t n = nn; n < std::min(nn + tile, outputs); ++n) {
        const T grad = layer.act_grad(b, n);
        const T* weights = layer.weights.row(n);
        T* sums = layer.grads_out.row(b);
#pragma omp parallel for
        for (size_t i = 0; i < inputs; ++i) sums[i] += grad * weights[i];
      }
    }
  }
}

const bool added =
    add_variant<fc_layer_t>(function_t::calc_grads, "i", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
