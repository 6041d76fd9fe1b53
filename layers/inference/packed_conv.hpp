#pragma once

#include <vector>

#include "layers/conv/conv_layer.hpp"
#include "layers/conv/winograd_planes.hpp"
#include "layers/inference/post_ops.hpp"
#include "layers/simd/multiply.hpp"

namespace layerprof {

// A convolution with constant weights, which are packed or transformed once. A fully connected
// layer is the case of a 1 x 1 window. It is valid only for the instruction set that was selected
// at construction. Several threads may call activate() at once.
class packed_conv_t {
 public:
  // Copies the weights and biases of `layer`, and chooses the fastest method for its input shape.
  explicit packed_conv_t(const conv_layer_t<float>& layer);

  // Convolves images of any size and number. Throws std::invalid_argument if `in_shape` has other
  // channels, or if the window does not fit it.
  void activate(const shape_t& in_shape, const float* in, float* out,
                const post_ops_t& post_ops) const;

  bool uses_winograd() const { return !transformed_.empty(); }

 private:
  // The Winograd planes of the weights of some filters.
  struct transformed_block_t {
    range_t filters;
    planes_t<float> planes;
  };

  bool is_resident() const;
  void transform_weights(const conv_layer_t<float>& layer);
  void multiply_patches(const conv_layer_t<float>& layer, const post_ops_t& post_ops) const;
  void multiply_tiles(const conv_layer_t<float>& layer, const block_t& block,
                      const post_ops_t& post_ops) const;

  window_t window_;
  size_t channels_, filters_;
  tensor_t<float> biases_;
  packed_matrix_t packed_;
  // For Winograd's algorithm. The plain weights are for inputs that are not finite.
  tensor_t<float> weights_, planes_memory_;
  std::vector<transformed_block_t> transformed_;
};

}  // namespace layerprof
