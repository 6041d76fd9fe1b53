#pragma once

#include <cmath>

#include "layers/range.hpp"
#include "layers/sgd.hpp"
#include "layers/variant.hpp"

namespace layerprof {

// The base class of layers with trainable parameters. fix_weights computes the weight gradient and
// applies it immediately, so no tensor stores that gradient.
template <class T>
class weighted_layer_t : public layer_t<T> {
 public:
  tensor_t<T> weights, weight_velocity;
  tensor_t<T> biases, bias_velocity;  // one per output channel; empty without a bias
  sgd_t sgd;

  bool has_bias() const { return biases.size() != 0; }
  // The bias of output channel `n`, or 0 if the layer has no biases.
  T bias(size_t n) const { return has_bias() ? biases[n] : 0; }

  // Applies an SGD step to the biases in `channels`. `grads` is the loss's gradient with respect to
  // the pre-activation sums.
  void fix_biases(const tensor_t<T>& grads, range_t channels) {
    if (!has_bias()) return;
    std::vector<T> sums(channels.size());
    for (size_t start = channels.begin; start < grads.size(); start += biases.size()) {
      for (size_t n = 0; n < sums.size(); ++n) sums[n] += grads[start + n];
    }
    for (size_t n = channels.begin; n < channels.end; ++n) {
      sgd.update(biases[n], bias_velocity[n], sums[n - channels.begin]);
    }
  }

  // The weights and biases.
  std::vector<named_tensor_t<T>> parameters() {
    if (!has_bias()) return {{"weights", &weights}};
    return {{"weights", &weights}, {"biases", &biases}};
  }

  // The SGD momentum buffers of parameters(), in the same order.
  std::vector<named_tensor_t<T>> velocities() {
    if (!has_bias()) return {{"weight_velocity", &weight_velocity}};
    return {{"weight_velocity", &weight_velocity}, {"bias_velocity", &bias_velocity}};
  }

  // The tensors that fix_weights updates.
  std::vector<named_tensor_t<T>> updated_tensors() {
    return sgd.has_velocity() ? concatenate(parameters(), velocities()) : parameters();
  }

  std::vector<named_tensor_t<T>> tensors() override {
    return concatenate(layer_t<T>::tensors(), concatenate(parameters(), velocities()));
  }

  // Initializes the parameters with uniform pseudorandom values from `seed`.
  void initialize(std::uint64_t seed) {
    for (const auto& [name, tensor] : parameters()) {
      fill_uniform(tensor->data(), tensor->size(), seed++, get_fill_bound(name));
    }
  }

  // The number of inputs per output.
  size_t fan_in() const { return weights.size() / channels_; }

 protected:
  weighted_layer_t(const shape_t& in_shape, const shape_t& out_shape, const shape_t& weight_shape,
                   bool bias)
      : layer_t<T>(in_shape, out_shape),
        weights(tensor_t<T>::unallocated(weight_shape)),
        weight_velocity(tensor_t<T>::unallocated(weight_shape)),
        channels_(out_shape.extents().back()) {
    if (!bias) return;
    biases = tensor_t<T>::unallocated({channels_});
    bias_velocity = tensor_t<T>::unallocated({channels_});
  }

  // The FLOPs of each of the three functions: one multiplication and one addition per use of a
  // weight.
  double product_flops() const {
    return 2 * static_cast<double>(this->out.size()) * static_cast<double>(fan_in());
  }

  static std::vector<named_tensor_t<T>> concatenate(std::vector<named_tensor_t<T>> first,
                                                    const std::vector<named_tensor_t<T>>& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

 private:
  // This bound on the parameters keeps the variance of the outputs close to that of the inputs.
  double get_fill_bound(std::string_view name) const override {
    const bool is_trainable = name.starts_with("weight") || name.starts_with("bias");
    return is_trainable ? std::sqrt(3 / static_cast<double>(fan_in())) : 1;
  }

  size_t channels_;
};

}  // namespace layerprof
