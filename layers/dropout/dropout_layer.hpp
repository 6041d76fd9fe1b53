#pragma once

#include <stdexcept>

#include "layers/variant.hpp"

namespace layerprof {

// The parameters of one dropout mask. Each element's factor depends only on `key` and its index, so
// every variant generates the same mask with any number of threads.
struct dropout_draw_t {
  std::uint32_t key;
  std::uint32_t threshold;  // the rate, scaled by 2^32
  double scale;             // the factor of retained elements

  // Returns 0 if the element at `index` is dropped, and `scale` otherwise.
  template <class T>
  T factor(size_t index) const {
    constexpr std::uint32_t golden_ratio = 0x9e3779b9;
    std::uint32_t bits = static_cast<std::uint32_t>(index) * golden_ratio + key;
    bits = (bits ^ (bits >> 16)) * golden_ratio;
    bits = (bits ^ (bits >> 15) ^ key) * golden_ratio;
    const auto retained_factor =
        static_cast<T>(scale);  // a conversion inside the branch would prevent vectorization
    return bits < threshold ? 0 : retained_factor;
  }
};

// In training, zeroes each value with probability `rate` and scales the rest by 1 / (1 - rate).
template <class T>
class dropout_layer_t : public layer_t<T> {
 public:
  static constexpr const char* type_name = "dropout_layer_t";

  const double rate;
  tensor_t<T> mask;        // the factor that activate applied to each element
  std::uint64_t seed = 0;  // determines the mask; a model changes it at every step
  bool training = true;    // if false, no element is dropped

  // Creates an unallocated layer. Throws std::invalid_argument unless 0 <= `rate` < 1.
  dropout_layer_t(const shape_t& shape, double rate)
      : layer_t<T>(shape, shape), rate(rate), mask(tensor_t<T>::unallocated(shape)) {
    if (!(rate >= 0 && rate < 1)) {
      throw std::invalid_argument("rate = " + std::to_string(rate) +
                                  " must be at least 0 and below 1");
    }
  }

  // The mask parameters for the current `seed` and `training`.
  dropout_draw_t draw() const {
    const double effective_rate = training ? rate : 0;
    return {static_cast<std::uint32_t>(random_bits(seed) >> 32),
            static_cast<std::uint32_t>(effective_rate * 0x1p32), 1 / (1 - effective_rate)};
  }

  std::string_view type() const override { return type_name; }

  std::vector<named_tensor_t<T>> tensors() override {
    auto result = layer_t<T>::tensors();
    result.push_back({"mask", &mask});
    return result;
  }

  operands_t<T> operands(function_t function) override {
    operands_t<T> result = this->weightless_operands(function, 1);
    if (function == function_t::activate) result.writes.push_back({"mask", &mask});
    if (function == function_t::calc_grads) result.reads.push_back({"mask", &mask});
    return result;
  }
};

}  // namespace layerprof
