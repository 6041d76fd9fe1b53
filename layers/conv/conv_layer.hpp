#pragma once

#include "layers/weighted_layer.hpp"
#include "layers/window.hpp"

namespace layerprof {

// 2-D convolution with square filters and zero padding:
//
//   out[b][y][x][n] = biases[n] + the sum over ky, kx and z of
//       weights[ky][kx][z][n] * in[b][y * stride + ky - pad][x * stride + kx - pad][z]
//
// `in` is (batch, in_height, in_width, channels), `out` is (batch, out_height, out_width, filters),
// and `weights` is (window.size, window.size, channels, filters).
template <class T>
class conv_layer_t : public weighted_layer_t<T> {
 public:
  static constexpr const char* type_name = "conv_layer_t";
  using base_t = weighted_layer_t<T>;
  using base_t::in, base_t::out, base_t::grads_in, base_t::grads_out, base_t::weights;

  const window_t window;

  // Creates an unallocated layer. Throws std::invalid_argument if `window` does not fit `in_shape`.
  conv_layer_t(const shape_t& in_shape, size_t filters, const window_t& window, bool bias = true)
      : conv_layer_t(in_shape, window.out_shape(in_shape, filters), window, bias) {}

  size_t in_height() const { return in.shape()[1]; }
  size_t in_width() const { return in.shape()[2]; }
  size_t channels() const { return in.shape()[3]; }
  size_t out_height() const { return out.shape()[1]; }
  size_t out_width() const { return out.shape()[2]; }
  size_t filters() const { return out.shape()[3]; }

  // The fraction of all window taps that fall on the image rather than on its padding.
  double valid_tap_fraction() const {
    return window.valid_tap_fraction(in_height(), out_height()) *
           window.valid_tap_fraction(in_width(), out_width());
  }

  std::string_view type() const override { return type_name; }

  operands_t<T> operands(function_t function) override {
    operands_t<T> result;
    // Multiplications by padding are unnecessary, so they are excluded from the FLOP count.
    result.flops = this->product_flops() * valid_tap_fraction();
    if (function == function_t::activate) {
      result.reads = base_t::concatenate(this->parameters(), {{"in", &in}});
      result.writes = {{"out", &out}};
      result.terms = this->fan_in();
      return result;
    }
    result.reads = {{"grads_in", &grads_in}};
    if (function == function_t::calc_grads) result.reads.push_back({"weights", &weights});
    if (function != function_t::fix_weights) {
      result.writes = {{"grads_out", &grads_out}};
      result.terms = weights.size() / channels();
    }
    if (function != function_t::calc_grads) {
      result.reads.push_back({"in", &in});
      result.updates = this->updated_tensors();
      result.terms = std::max(result.terms, out.size() / filters());
    }
    if (function == function_t::calc_grads_and_fix_weights) result.flops *= 2;
    return result;
  }

 private:
  conv_layer_t(const shape_t& in_shape, const shape_t& out_shape, const window_t& window, bool bias)
      : base_t(in_shape, out_shape, {window.size, window.size, in_shape[3], out_shape[3]}, bias),
        window(window) {}
};

}  // namespace layerprof
