#pragma once

#include <memory>

#include "layers/layer.hpp"

namespace layerprof {

// Creates an unallocated layer from `spec`, which is one entry of a config's `layers`: its `type`
// and options. Throws std::invalid_argument if `spec` is invalid or does not fit `in_shape`.
template <class T>
std::unique_ptr<layer_t<T>> make_layer(const settings_t& spec, const shape_t& in_shape);

}  // namespace layerprof
