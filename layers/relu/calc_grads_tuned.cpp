// Vectorized, and parallel over equal ranges.

#include "layers/relu/relu_layer.hpp"
#include "layers/simd/elementwise.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(relu_layer_t<T>& layer) {
  parallel_for<T>(layer.in.size(), 3, [&](range_t part) {
    pass_where_positive(layer.in.data(), layer.grads_in.data(), layer.grads_out.data(), part);
  });
}

const bool added = add_variant<relu_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
