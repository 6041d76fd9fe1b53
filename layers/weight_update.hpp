#pragma once

#include "layers/simd/elementwise.hpp"
#include "layers/simd/multiply.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/team.hpp"
#include "layers/weighted_layer.hpp"

namespace layerprof {

// Returns a result_t that applies a gradient to `block` of the weights, viewed through `as_matrix`.
template <class T>
result_t<T> weight_update(weighted_layer_t<T>& layer, matrix_t<T> (*as_matrix)(const tensor_t<T>&),
                          const block_t& block) {
  return result_t<T>::update(as_matrix(layer.weights).slice(block),
                             as_matrix(layer.weight_velocity).slice(block).data, layer.sgd);
}

// Returns a result_t that applies a one-row gradient to the biases in `channels`.
template <class T>
result_t<T> bias_update(weighted_layer_t<T>& layer, range_t channels) {
  return result_t<T>::update(by_last_axis(layer.biases).slice_columns(channels),
                             layer.bias_velocity.data() + channels.begin, layer.sgd);
}

// The vectorized weighted_layer_t::fix_biases.
template <class T>
void update_biases(weighted_layer_t<T>& layer, const tensor_t<T>& grads, range_t channels) {
  if (!layer.has_bias() || channels.empty()) return;
  thread_local scratch_t<T> memory;
  const matrix_t<T> sums = dense_matrix(memory.get(channels.size()), 1, channels.size());
  sum_rows(by_last_axis(grads).slice_columns(channels), sums.data);
  apply_epilogue(sums, bias_update(layer, channels));
}

// As update_biases() for all of them, in parallel if `grads` is large.
template <class T>
void update_all_biases(weighted_layer_t<T>& layer, const tensor_t<T>& grads) {
  if (!layer.has_bias()) return;
  parallel(estimate_move_cycles<T>(grads.size()), [&](member_t member) {
    update_biases(layer, grads, member.part(layer.biases.size(), line_elements<T>));
  });
}

}  // namespace layerprof
