// An empty fix_weights for layers without weights, so that a sweep can select it for every layer.

#include "layers/dropout/dropout_layer.hpp"
#include "layers/pool/pool_layer.hpp"
#include "layers/relu/relu_layer.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <template <class> class... Layers>
bool add_empty_fix_weights(const char* name) {
  return (add_variant<Layers>(function_t::fix_weights, name, [](auto& /*layer*/) {}) && ...);
}

constexpr auto add =
    add_empty_fix_weights<pool_layer_t, relu_layer_t, softmax_layer_t, dropout_layer_t>;
const bool added = add("baseline") && add("tuned");

}  // namespace
}  // namespace layerprof
