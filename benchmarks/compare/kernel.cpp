// calc_grads with threads over the batch. rates.py injects a slowdown by changing `extra_percent`:
// that percentage of the weights' rows is then visited a second time, with a gradient of zero.

#include "layers/fc/fc_layer.hpp"

namespace layerprof {
namespace {

constexpr size_t extra_percent = 0;

template <class T>
void calc_grads(fc_layer_t<T>& layer) {
  const size_t batch = layer.batch(), inputs = layer.inputs(), outputs = layer.outputs();
  const size_t visits = outputs + outputs * extra_percent / 100;
  layer.grads_out.clear();
  layer.set_act_grad();
#pragma omp parallel for
  for (size_t b = 0; b < batch; ++b) {
    T* sums = layer.grads_out.row(b);
    for (size_t visit = 0; visit < visits; ++visit) {
      const T grad = visit < outputs ? layer.act_grad(b, visit) : 0;
      const T* weights = layer.weights.row(visit < outputs ? visit : visit - outputs);
      for (size_t i = 0; i < inputs; ++i) sums[i] += grad * weights[i];
    }
  }
}

const bool added =
    add_variant<fc_layer_t>(function_t::calc_grads, "mine", [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
