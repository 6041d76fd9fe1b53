#pragma once

#include <cmath>

#include "layers/weighted_layer.hpp"

namespace layerprof {

// A fully connected layer:
//
//   out[b][n] = activation(biases[n] + the sum over i of weights[n][i] * in[b][i])
//
// `weights` is (outputs, inputs). An input image is flattened to one row, in (y, x, z) order.
template <class T>
class fc_layer_t : public weighted_layer_t<T> {
 public:
  static constexpr const char* type_name = "fc_layer_t";
  using base_t = weighted_layer_t<T>;
  using base_t::in, base_t::out, base_t::grads_in, base_t::grads_out, base_t::weights,
      base_t::batch;

  tensor_t<T> act_grad;  // (batch, outputs): the loss's gradient w.r.t. the pre-activation sum
  const bool has_sigmoid;

  // Creates an unallocated layer. `in_shape` includes the batch axis. With `sigmoid` = false, the
  // activation is the identity.
  fc_layer_t(const shape_t& in_shape, size_t outputs, bool sigmoid = true, bool bias = true)
      : base_t(in_shape, {in_shape[0], outputs}, {outputs, in_shape.row_size()}, bias),
        act_grad(tensor_t<T>::unallocated(out.shape())),
        has_sigmoid(sigmoid) {}

  size_t inputs() const { return weights.shape()[1]; }
  size_t outputs() const { return weights.shape()[0]; }

  T activation(T sum) const { return has_sigmoid ? 1 / (1 + std::exp(-sum)) : sum; }

  // Sets act_grad, or the elements in `part`, to the activation's derivative times grads_in. This
  // is the first step of both calc_grads and fix_weights.
  void set_act_grad() { set_act_grad(all(out.size())); }
  void set_act_grad(range_t part) {
    if (!has_sigmoid) {
      std::copy_n(grads_in.data() + part.begin, part.size(), act_grad.data() + part.begin);
      return;
    }
    for (size_t k = part.begin; k < part.end; ++k)
      act_grad[k] = out[k] * (1 - out[k]) * grads_in[k];
  }

  std::string_view type() const override { return type_name; }

  std::vector<named_tensor_t<T>> tensors() override {
    return base_t::concatenate(base_t::tensors(), {{"act_grad", &act_grad}});
  }

  operands_t<T> operands(function_t function) override {
    operands_t<T> result;
    if (function == function_t::activate) {
      result.reads = base_t::concatenate(this->parameters(), {{"in", &in}});
      result.writes = {{"out", &out}};
      result.flops = this->product_flops();
      result.terms = inputs();
      return result;
    }
    if (function == function_t::calc_grads) result.reads = {{"weights", &weights}};
    if (has_sigmoid) result.reads.push_back({"out", &out});
    result.reads.push_back({"grads_in", &grads_in});
    if (function != function_t::fix_weights) {
      result.writes = {{"grads_out", &grads_out}};
      result.flops += this->product_flops();
      result.terms = outputs();
    }
    if (function != function_t::calc_grads) {
      result.reads.push_back({"in", &in});
      result.updates = this->updated_tensors();
      result.flops += this->product_flops();
      result.terms = std::max(result.terms, batch());
    }
    result.writes.push_back({"act_grad", &act_grad});
    return result;
  }
};

}  // namespace layerprof
