#pragma once

// Direct convolution, for layers with too few filters or channels to fill the microkernel's
// vectors. Images are split into bands of rows, and a group of bands has one band in each lane. All
// lanes are then used for any shape, at the cost of transposing the inputs and outputs.

#include <optional>

#include "layers/conv/conv_layer.hpp"

namespace layerprof {

// A partition of the images into bands.
struct bands_t {
  size_t height;  // in output rows; for calc_grads, in strides of the input
  size_t per_image;
  size_t groups;
};

// Returns the partition with the lowest estimated cost, or nullopt if im2col is cheaper.
template <class T>
std::optional<bands_t> plan_direct(const conv_layer_t<T>& layer, function_t function);

// The next three functions process the range `groups` on the calling thread.
template <class T>
void activate_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups);

template <class T>
void calc_grads_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups);

// Stores the weight gradient in `gradient`, which has the layout of the weights.
template <class T>
void sum_gradient_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups, T* gradient);

}  // namespace layerprof
