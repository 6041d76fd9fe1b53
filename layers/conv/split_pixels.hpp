#pragma once

#include <vector>

#include "layers/conv/im2col.hpp"
#include "layers/weight_update.hpp"

namespace layerprof {

// fix_weights for few weights: threads partition the pixels, and then reduce their partial
// gradients. The output has `count` work items; sum(range, gradient) must store the weight gradient
// over that range of them.
template <class T, class Sum>
void split_pixels(conv_layer_t<T>& layer, size_t count, const Sum& sum) {
  const range_t filters = all(layer.filters());
  const range_t bias_row = only(layer.fan_in());  // follows the weights' rows in each gradient
  const matrix_t<T> grads = by_last_axis(layer.grads_in);
  std::vector<matrix_t<T>> gradients(omp_get_max_threads());
  parallel(estimate_conv_cycles(layer), [&](member_t member) {
    const size_t workers = std::min(member.team_size, count);
    if (member.index < workers) {
      thread_local scratch_t<T> memory;
      const matrix_t<T> gradient = gradients[member.index] =
          dense_matrix(memory.get(bias_row.end * filters.end), bias_row.end, filters.end);
      sum(all(count).part(member.index, workers), gradient.slice_rows(all(layer.fan_in())));
      if (layer.has_bias()) {
        sum_rows(grads.slice_rows(all(grads.rows.count).part(member.index, workers)),
                 gradient.slice_rows(bias_row).data);
      }
    }
    member.barrier();
    const block_t thread_block{member.part(layer.fan_in()), filters};
    for (size_t worker = 0; worker < workers; ++worker) {
      const bool is_first = worker == 0, is_last = worker + 1 == workers;
      apply_epilogue(gradients[worker].slice(thread_block),
                     weight_update(layer, by_last_axis, thread_block).term(is_first, is_last));
      if (member.index != 0 || !layer.has_bias()) continue;
      apply_epilogue(gradients[worker].slice_rows(bias_row),
                     bias_update(layer, filters).term(is_first, is_last));
    }
  });
}

}  // namespace layerprof
