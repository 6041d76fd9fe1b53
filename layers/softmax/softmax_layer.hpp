#pragma once

#include "layers/variant.hpp"

namespace layerprof {

// Softmax over all values of each sample: out[b][i] = exp(in[b][i]) / the sum over j of
// exp(in[b][j]).
template <class T>
class softmax_layer_t : public layer_t<T> {
 public:
  static constexpr const char* type_name = "softmax_layer_t";

  explicit softmax_layer_t(const shape_t& shape) : layer_t<T>(shape, shape) {}

  // The number of values per sample.
  size_t classes() const { return this->in.shape().row_size(); }

  std::string_view type() const override { return type_name; }

  operands_t<T> operands(function_t function) override {
    operands_t<T> result = this->weightless_operands(function, 4);
    if (function == function_t::calc_grads) result.reads.push_back({"out", &this->out});
    result.terms = classes();
    return result;
  }
};

}  // namespace layerprof
