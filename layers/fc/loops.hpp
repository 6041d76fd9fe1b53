#pragma once

// The unoptimized loops of activate and fix_weights, over one block of the work. The plain variants
// differ only in how they partition the work into blocks and assign the blocks to threads.

#include "layers/fc/fc_layer.hpp"

namespace layerprof {

// Computes the block of `out` given by `samples` and `outputs`.
template <class T>
void activate_block(fc_layer_t<T>& layer, range_t samples, range_t outputs) {
  for (size_t b = samples.begin; b < samples.end; ++b) {
    for (size_t n = outputs.begin; n < outputs.end; ++n) {
      const T* in = layer.in.row(b);
      const T* weights = layer.weights.row(n);
      T sum = layer.bias(n);
      for (size_t i = 0; i < layer.inputs(); ++i) sum += weights[i] * in[i];
      layer.out(b, n) = layer.activation(sum);
    }
  }
}

// Updates the block of `weights` given by `outputs` and `inputs`. Requires set_act_grad().
template <class T>
void fix_weights_block(fc_layer_t<T>& layer, range_t outputs, range_t inputs) {
  const sgd_t sgd = layer.sgd;
  for (size_t n = outputs.begin; n < outputs.end; ++n) {
    for (size_t i = inputs.begin; i < inputs.end; ++i) {
      T gradient = 0;
      for (size_t b = 0; b < layer.batch(); ++b) gradient += layer.act_grad(b, n) * layer.in(b, i);
      sgd.update(layer.weights(n, i), layer.weight_velocity(n, i), gradient);
    }
  }
}

}  // namespace layerprof
