// Both backward functions in one pass over the weights, whose memory traffic dominates at a small
// batch. Each tile is updated immediately after its contribution to grads_out is computed.

#include "layers/fc/small_batch.hpp"

namespace layerprof {
namespace {

constexpr function_t fused_function = function_t::calc_grads_and_fix_weights;

template <class T>
void calc_grads_and_fix_weights(fc_layer_t<T>& layer) {
  if (!prefers_small_batch(layer, fused_function)) {
    for (const function_t function : {function_t::calc_grads, function_t::fix_weights}) {
      find_variant(layer.type(), function, "tuned").template kernel<T>()(layer);
    }
    return;
  }
  set_act_grad(layer);
  backward_small_batch(layer, fused_function);
}

const bool added = add_variant<fc_layer_t>(fused_function, "tuned",
                                           [](auto& layer) { calc_grads_and_fix_weights(layer); },
                                           {.follows_isa = true});

}  // namespace
}  // namespace layerprof
