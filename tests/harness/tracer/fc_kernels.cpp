// User variants of fc_layer_t::calc_grads. A comment with a variant's name marks the line that its
// finding must report.

#include <omp.h>

#include "layers/fc/fc_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void prepare_gradients(fc_layer_t<T>& layer) {
  layer.grads_out.clear();
  layer.set_act_grad();
}

template <class T>
void add_output(fc_layer_t<T>& layer, size_t b, size_t n) {
  const T grad = layer.act_grad(b, n);
  const T* weights = layer.weights.row(n);
  T* sums = layer.grads_out.row(b);
  for (size_t i = 0, end = layer.inputs(); i < end; ++i) sums[i] += grad * weights[i];  // sum
}

// Parallelizes over tiles of outputs without privatizing the sums, which is a data race.
template <class T>
void compute_by_tiles(fc_layer_t<T>& layer, size_t tile) {
  prepare_gradients(layer);
#pragma omp parallel for
  for (size_t nn = 0; nn < layer.outputs(); nn += tile) {
    for (size_t b = 0; b < layer.batch(); ++b) {
      for (size_t n = nn; n < std::min(nn + tile, layer.outputs()); ++n) add_output(layer, b, n);
    }
  }
}

template <class T>
void compute_by_rows(fc_layer_t<T>& layer) {
  prepare_gradients(layer);
#pragma omp parallel for
  for (size_t b = 0; b < layer.batch(); ++b) {
    for (size_t n = 0; n < layer.outputs(); ++n) add_output(layer, b, n);
  }
}

template <class Kernel>
bool add_fc_variant(const char* name, Kernel kernel) {
  return add_variant<fc_layer_t>(function_t::calc_grads, name, kernel);
}

const std::array added = {
    add_fc_variant("racy_nn", [](auto& layer) { compute_by_tiles(layer, 4); }),
    add_fc_variant("racy_n",
                   [](auto& layer) {
                     prepare_gradients(layer);
                     for (size_t b = 0; b < layer.batch(); ++b) {
#pragma omp parallel for
                       for (size_t n = 0; n < layer.outputs(); ++n) add_output(layer, b, n);
                     }
                   }),
    add_fc_variant("racy_large_tiles", [](auto& layer) { compute_by_tiles(layer, 1024); }),
    add_fc_variant("racy_when_large",
                   [](auto& layer) {
                     layer.outputs() > 1024 ? compute_by_tiles(layer, 4) : compute_by_rows(layer);
                   }),
    add_fc_variant("right_when_large",
                   [](auto& layer) {
                     layer.outputs() > 1024 ? compute_by_rows(layer) : compute_by_tiles(layer, 4);
                   }),
    add_fc_variant("overrun",
                   [](auto& layer) {
                     compute_by_rows(layer);
                     layer.grads_out[layer.grads_out.size()] = 0;  // overrun
                   }),
    add_fc_variant("overrun_far",
                   [](auto& layer) {
                     for (size_t k = 0; k < ~size_t{0} / 16; ++k)
                       layer.grads_out[k] = 1;  // overrun_far
                   }),
    add_fc_variant("underrun",
                   [](auto& layer) {
                     compute_by_rows(layer);
                     *(layer.act_grad.data() - 1) = 0;  // underrun
                   }),
    add_fc_variant("input_write",
                   [](auto& layer) {
                     compute_by_rows(layer);
                     layer.grads_in[0] = 7;  // input_write
                   }),
    add_fc_variant("null_pointer",
                   [](auto& layer) {
                     static decltype(layer.out.data()) volatile null_data = nullptr;
                     *null_data = 1;  // null_pointer
                   }),
};

}  // namespace
}  // namespace layerprof
