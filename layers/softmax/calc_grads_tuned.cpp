// Vectorized within each sample, and parallel over the batch.

#include "layers/simd/elementwise.hpp"
#include "layers/simd/team.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(softmax_layer_t<T>& layer) {
  parallel(estimate_move_cycles<T>(5 * layer.in.size()), [&](member_t member) {
    const range_t samples = member.part(layer.batch());
    for (size_t b = samples.begin; b < samples.end; ++b) {
      softmax_grads(layer.out.row(b), layer.grads_in.row(b), layer.grads_out.row(b),
                    all(layer.classes()));
    }
  });
}

const bool added = add_variant<softmax_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
