// Parallel over the outputs of one tile. All add to the same row of grads_out, so each output sums
// into a private row and merges it under a lock, which doubles the work.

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
    const size_t tile_end = std::min(nn + tile, outputs);
    for (size_t b = 0; b < batch; ++b) {
#pragma omp parallel for
      for (size_t n = nn; n < tile_end; ++n) {
        const T grad = layer.act_grad(b, n);
        const T* weights = layer.weights.row(n);
        tensor_t<T> sums(shape_t{inputs});
        for (size_t i = 0; i < inputs; ++i) sums[i] += grad * weights[i];
        T* total = layer.grads_out.row(b);
#pragma omp critical
        for (size_t i = 0; i < inputs; ++i) total[i] += sums[i];
      }
    }
  }
}

const bool added =
    add_variant<fc_layer_t>(function_t::calc_grads, "n", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
