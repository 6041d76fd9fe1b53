#pragma once

// Winograd's algorithm, for stride 1. A tile of 6 x 6 inputs gives 4 x 4 outputs of a 3 x 3 window,
// or 2 x 2 outputs of a 5 x 5 window, with 36 multiplications per channel and filter instead of 144
// or 100. The tiles and weights are transformed into 36 planes, the planes are multiplied as
// matrices, and the products are transformed back. Tiles are numbered consecutively across the
// batch.

#include "layers/conv/conv_layer.hpp"

namespace layerprof {

// Whether the algorithm supports `function` of `layer` within the check's rounding tolerance.
template <class T>
bool fits_winograd(const conv_layer_t<T>& layer, function_t function);

// Whether fits_winograd() holds and the algorithm has the lowest estimated cost.
template <class T>
bool prefers_winograd(const conv_layer_t<T>& layer, function_t function);

// Runs `function` on a team of threads. Requires fits_winograd().
template <class T>
void run_winograd(conv_layer_t<T>& layer, function_t function);

}  // namespace layerprof
