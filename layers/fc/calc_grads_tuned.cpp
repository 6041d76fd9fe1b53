// grads_out = act_grad x weights, vectorized. Threads write disjoint columns, so no reduction is
// needed, and at a small batch each weight is read by exactly one thread.

#include "layers/fc/small_batch.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(fc_layer_t<T>& layer) {
  set_act_grad(layer);
  if (prefers_small_batch(layer, function_t::calc_grads))
    return backward_small_batch(layer, function_t::calc_grads);
  parallel_blocks(estimate_multiply_cycles<T>(layer.batch(), layer.outputs(), layer.inputs()),
                  {layer.batch(), max_tile_rows, 24}, {layer.inputs(), line_elements<T>, 8},
                  [&](const block_t& block) {
                    multiply(by_first_axis(layer.act_grad).slice_rows(block.rows),
                             by_first_axis(layer.weights).slice_columns(block.columns),
                             result_t<T>::store(by_first_axis(layer.grads_out).slice(block)));
                  });
}

const bool added = add_variant<fc_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
