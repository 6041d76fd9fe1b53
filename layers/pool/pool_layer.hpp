#pragma once

#include <stdexcept>

#include "layers/variant.hpp"
#include "layers/window.hpp"

namespace layerprof {

// Max or average pooling over square windows, for each channel separately. As in PyTorch, the first
// of equal maxima is selected, NaN is greater than any number, and an average counts padding as
// zeros. `in` is (batch, in_height, in_width, channels).
template <class T>
class pool_layer_t : public layer_t<T> {
 public:
  static constexpr const char* type_name = "pool_layer_t";
  using layer_t<T>::in, layer_t<T>::out, layer_t<T>::grads_in, layer_t<T>::grads_out;

  const window_t window;
  const bool is_average;
  tensor_t<T> winners;  // for max pooling, the tap_number() of each maximum; shaped as `out`

  // Creates an unallocated layer. Throws std::invalid_argument if `window` does not fit `in_shape`,
  // or if its padding exceeds half its size.
  pool_layer_t(const shape_t& in_shape, const window_t& window, bool average = false)
      : layer_t<T>(in_shape, window.out_shape(in_shape, in_shape[3])),
        window(window),
        is_average(average) {
    if (2 * window.pad > window.size) {
      throw std::invalid_argument("pad = " + std::to_string(window.pad) +
                                  " is more than half of size = " + std::to_string(window.size));
    }
    if (!is_average) winners = tensor_t<T>::unallocated(out.shape());
  }

  size_t in_height() const { return in.shape()[1]; }
  size_t in_width() const { return in.shape()[2]; }
  size_t channels() const { return in.shape()[3]; }
  size_t out_height() const { return out.shape()[1]; }
  size_t out_width() const { return out.shape()[2]; }
  // The number of taps in a window.
  size_t area() const { return window.size * window.size; }
  // The row-major index of tap (ky, kx), as stored in `winners`.
  T tap_number(size_t ky, size_t kx) const {
    return static_cast<T>(static_cast<int>(ky * window.size + kx));
  }

  std::string_view type() const override { return type_name; }

  std::vector<named_tensor_t<T>> tensors() override {
    auto result = layer_t<T>::tensors();
    if (!is_average) result.push_back({"winners", &winners});
    return result;
  }

  operands_t<T> operands(function_t function) override {
    if (function == function_t::fix_weights) return {};
    operands_t<T> result = this->weightless_operands(function, static_cast<double>(area()));
    auto& group = function == function_t::activate ? result.writes : result.reads;
    if (!is_average) group.push_back({"winners", &winners});
    result.terms = area();
    return result;
  }

  // For calc_grads, also fills `winners` with taps that fall on the image.
  void fill_operands(function_t function, std::uint64_t seed) override {
    layer_t<T>::fill_operands(function, seed);
    if (function != function_t::calc_grads) return;
    for (size_t k = 0; k < winners.size(); k += channels()) {
      const size_t pixel = k / channels();
      const range_t taps_y = window.taps(pixel / out_width() % out_height(), in_height());
      const range_t taps_x = window.taps(pixel % out_width(), in_width());
      for (size_t z = 0; z < channels(); ++z) {
        const std::uint64_t bits = random_bits(seed + k + z) >> 16;
        winners[k + z] = tap_number(taps_y.begin + bits % taps_y.size(),
                                    taps_x.begin + (bits >> 24) % taps_x.size());
      }
    }
  }
};

}  // namespace layerprof
