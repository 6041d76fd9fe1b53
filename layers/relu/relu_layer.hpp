#pragma once

#include "layers/variant.hpp"

namespace layerprof {

// The rectified linear unit: out = max(in, 0). NaN propagates, and the derivative at 0 is 0.
template <class T>
class relu_layer_t : public layer_t<T> {
 public:
  static constexpr const char* type_name = "relu_layer_t";

  explicit relu_layer_t(const shape_t& shape) : layer_t<T>(shape, shape) {}

  std::string_view type() const override { return type_name; }

  operands_t<T> operands(function_t function) override {
    operands_t<T> result = this->weightless_operands(function, 1);
    if (function == function_t::calc_grads) result.reads.push_back({"in", &this->in});
    return result;
  }
};

}  // namespace layerprof
