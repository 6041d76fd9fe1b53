#pragma once

// fc's backward functions in one pass over the weights in storage order, for a batch that is too
// small to amortize packing them.

#include <vector>

#include "layers/fc/fc_layer.hpp"
#include "layers/simd/microkernel.hpp"
#include "layers/simd/team.hpp"
#include "layers/weight_update.hpp"

namespace layerprof {

// multiply() is faster where it keeps its sums in registers over many terms: for an update at a
// large batch, and for calc_grads with cached weights, short rows or few rows.
template <class T>
bool prefers_small_batch(const fc_layer_t<T>& layer, function_t function) {
  const size_t row_lines = layer.inputs() / line_elements<T>;
  const bool is_cached = layer.weights.bytes() <= cache_blocks.caches.l2;
  const bool has_tall_tiles = microkernel<T>().tile_rows == max_tile_rows;
  const size_t batch = layer.batch() * (has_tall_tiles ? 1 : fc_batch_divisor);
  if (function != function_t::calc_grads)
    return row_lines >= fc_update_row_lines && batch <= fc_update_batch;
  return !is_cached && row_lines > fc_short_row_lines && layer.outputs() > fc_grads_row_threshold &&
         batch <= fc_grads_batch;
}

// fc_layer_t::set_act_grad, in parallel if the tensor is large.
template <class T>
void set_act_grad(fc_layer_t<T>& layer) {
  parallel_for<T>(layer.out.size(), 3, [&](range_t range) { layer.set_act_grad(range); });
}

// Processes `block` of the weights on the calling thread, and updates it if `updates`. `grads` is
// null or has the layout of grads_out; the block's columns of it receive the block's partial sums.
template <class T>
void backward_block(fc_layer_t<T>& layer, const block_t& block, T* grads, bool updates);

// Runs calc_grads, fix_weights or both, given act_grad. Long sequential reads are fastest, so
// threads take whole rows, provided that reducing their partial grads_out is cheap by comparison.
template <class T>
void backward_small_batch(fc_layer_t<T>& layer, function_t function) {
  const bool sums = function != function_t::fix_weights,
             updates = function != function_t::calc_grads;
  std::vector<T*> partial_grads(omp_get_max_threads());
  parallel(
      estimate_multiply_cycles<T>(layer.batch(), layer.outputs(), layer.inputs()),
      [&](member_t member) {
        if (updates)
          update_biases(layer, layer.act_grad, member.part(layer.outputs(), line_elements<T>));
        T* grads = sums ? layer.grads_out.data() : nullptr;
        const range_t columns = member.part(layer.inputs(), line_elements<T>);
        const size_t per_sample = updates ? fc_update_rows_per_sample : fc_rows_per_sample;
        if (layer.outputs() < per_sample * layer.batch() * member.team_size)
          return backward_block(layer, {all(layer.outputs()), columns}, grads, updates);

        thread_local scratch_t<T> memory;
        if (sums && member.index > 0)
          grads = partial_grads[member.index] = memory.get(layer.grads_out.size());
        backward_block(layer, {member.part(layer.outputs(), max_tile_rows), all(layer.inputs())},
                       grads, updates);
        if (!sums) return;
        member.barrier();
        for (size_t other = 1; other < member.team_size; ++other) {
          apply_epilogue(dense_matrix(partial_grads[other], layer.batch(), layer.inputs())
                             .slice_columns(columns),
                         result_t<T>::add(by_first_axis(layer.grads_out).slice_columns(columns)));
        }
      });
}

}  // namespace layerprof
