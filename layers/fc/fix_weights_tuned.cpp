// The gradient, act_grad^T x in, is computed tile by tile in registers and applied immediately. The
// weights pass through the cache once, and the gradient is never stored.

#include "layers/fc/small_batch.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(fc_layer_t<T>& layer) {
  set_act_grad(layer);
  if (prefers_small_batch(layer, function_t::fix_weights))
    return backward_small_batch(layer, function_t::fix_weights);
  update_all_biases(layer, layer.act_grad);
  parallel_blocks(estimate_multiply_cycles<T>(layer.batch() + 8, layer.outputs(), layer.inputs()),
                  {layer.outputs(), max_tile_rows, 16}, {layer.inputs(), line_elements<T>, 64},
                  [&](const block_t& block) {
                    multiply(by_first_axis(layer.act_grad).transposed().slice_rows(block.rows),
                             by_first_axis(layer.in).slice_columns(block.columns),
                             weight_update(layer, by_first_axis, block));
                  });
}

const bool added =
    add_variant<fc_layer_t>(function_t::fix_weights, "tuned",
                            [](auto& layer) { fix_weights(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
