// Vectorized within each sample, and parallel over the batch.

#include "layers/simd/elementwise.hpp"
#include "layers/simd/team.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(softmax_layer_t<T>& layer) {
  parallel(estimate_move_cycles<T>(24 * layer.in.size()), [&](member_t member) {
    const range_t samples = member.part(layer.batch());
    for (size_t b = samples.begin; b < samples.end; ++b) {
      softmax(layer.in.row(b), layer.out.row(b), all(layer.classes()));
    }
  });
}

const bool added = add_variant<softmax_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
