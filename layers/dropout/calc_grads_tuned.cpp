// Vectorized, and parallel over equal ranges.

#include "layers/dropout/dropout_layer.hpp"
#include "layers/simd/elementwise.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(dropout_layer_t<T>& layer) {
  parallel_for<T>(layer.in.size(), 3, [&](range_t part) {
    scale(layer.grads_in.data(), layer.mask.data(), layer.grads_out.data(), part);
  });
}

const bool added = add_variant<dropout_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
