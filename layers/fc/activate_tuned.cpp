// Threads partition the outputs, and read their rows of weights once, in storage order. The kernel
// vectorizes across the batch if that fills a vector, and along the rows otherwise.

#include "layers/fc/fc_layer.hpp"
#include "layers/simd/dot.hpp"
#include "layers/simd/elementwise.hpp"
#include "layers/simd/multiply.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/team.hpp"
#include "layers/simd/transpose.hpp"

namespace layerprof {
namespace {

// Sets `block` of `out` to in x weights^T.
template <class T>
void sum_block(fc_layer_t<T>& layer, const block_t& block) {
  const matrix_t<T> in = by_first_axis(layer.in).slice_rows(block.rows);
  const matrix_t<T> weights = by_first_axis(layer.weights).slice_rows(block.columns);
  const matrix_t<T> out = by_first_axis(layer.out).slice(block);
  const size_t samples = block.rows.size(), outputs = block.columns.size();
  if (samples <= dot_batch && layer.inputs() >= std::min(samples, dot_row_lines) * line_elements<T>)
    return dot_rows(in, weights, out);

  // Packing transposes the right-hand matrix, so the smaller operand goes on the right.
  if (samples >= outputs || layer.inputs() < samples)
    return multiply(in, weights.transposed(), result_t<T>::store(out));
  thread_local scratch_t<T> memory;
  const matrix_t<T> sums = dense_matrix(memory.get(outputs * samples), outputs, samples);
  multiply(weights, in.transposed(), result_t<T>::store(sums));
  copy_transposed(sums, out);
}

template <class T>
void activate(fc_layer_t<T>& layer) {
  const auto activate_block = [&](const block_t& block) {
    sum_block(layer, block);
    for (size_t b = block.rows.begin; b < block.rows.end; ++b) {
      T* out = layer.out.row(b);
      if (layer.has_bias()) {
        for (size_t n = block.columns.begin; n < block.columns.end; ++n) out[n] += layer.biases[n];
      }
      if (layer.has_sigmoid) sigmoid(out, block.columns);
    }
  };
  parallel_blocks(estimate_multiply_cycles<T>(layer.batch(), layer.outputs(), layer.inputs()),
                  {layer.batch(), line_elements<T>, 8}, {layer.outputs(), max_tile_rows, 48},
                  activate_block);
}

const bool added = add_variant<fc_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
