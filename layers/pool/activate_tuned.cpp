// Vectorized across channels, and parallel over the rows of all images.

#include "layers/pool/pool_layer.hpp"
#include "layers/pool/pooling.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(pool_layer_t<T>& layer) {
  parallel(estimate_move_cycles<T>(4 * layer.area() * layer.out.size()), [&](member_t member) {
    pool_rows(layer, member.part(layer.batch() * layer.out_height()));
  });
}

const bool added = add_variant<pool_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
