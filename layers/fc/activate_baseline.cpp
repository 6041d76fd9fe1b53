// Serial. Each sample reads all the weights.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(fc_layer_t<T>& layer) {
  activate_block(layer, all(layer.batch()), all(layer.outputs()));
}

const bool added =
    add_variant<fc_layer_t>(function_t::activate, "baseline", [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
