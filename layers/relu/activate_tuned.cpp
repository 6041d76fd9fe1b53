// Vectorized, and parallel over equal ranges.

#include "layers/relu/relu_layer.hpp"
#include "layers/simd/elementwise.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(relu_layer_t<T>& layer) {
  parallel_for<T>(layer.in.size(), 2, [&](range_t part) {
    pass_where_positive(layer.in.data(), layer.in.data(), layer.out.data(), part);
  });
}

const bool added = add_variant<relu_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
