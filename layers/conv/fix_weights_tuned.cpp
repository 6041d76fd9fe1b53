// gradient = patches^T x grads_in, on the vector microkernel. With many weights, threads partition
// the weights and apply each gradient tile immediately. With few, threads partition the pixels and
// then reduce their partial gradients. Narrow layers use direct convolution, and wide layers with
// stride 1 use Winograd's algorithm.

#include "layers/conv/direct.hpp"
#include "layers/conv/im2col.hpp"
#include "layers/conv/split_pixels.hpp"
#include "layers/conv/winograd.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/team.hpp"
#include "layers/simd/transpose.hpp"
#include "layers/weight_update.hpp"

namespace layerprof {
namespace {

// Computes the gradient of `block` of the weights over `out_rows`, and writes it to `result`.
template <class T>
void sum_gradient(conv_layer_t<T>& layer, range_t out_rows, const block_t& block,
                  const result_t<T>& result) {
  const size_t chunk = rows_per_chunk(layer, out_rows);
  for (size_t row = out_rows.begin; row < out_rows.end; row += chunk) {
    const range_t rows = out_rows.tile(row, chunk);
    // In place, a tile has the channels of only one tap.
    const patches_t<T> patches = layer.channels() >= 2 * line_elements<T>
                                     ? im2col_in_place(layer, rows)
                                     : im2col(layer, rows);
    multiply(patches.matrix.transposed().slice_rows(block.rows),
             patches.select_pixels(layer.grads_in).slice_columns(block.columns),
             result.term(rows.begin == out_rows.begin, rows.end == out_rows.end));
  }
}

// With few filters and many channels, vectorizing along the window rows uses more lanes.
template <class T>
bool prefers_transposed_gradient(const conv_layer_t<T>& layer) {
  const size_t pixels = layer.out.size() / layer.filters();
  const bool is_pointwise =
      layer.window.size == 1 && layer.channels() >= layer.filters() && pixels > layer.channels();
  const size_t lines = is_pointwise ? conv_transpose_pointwise_lines : conv_transpose_filter_lines;
  return layer.filters() <= lines * line_elements<T> && pixels >= conv_transpose_pixels &&
         layer.window.size * layer.channels() >= conv_transpose_row_lines * line_elements<T>;
}

template <class T>
void sum_gradient_transposed(conv_layer_t<T>& layer, range_t out_rows,
                             const matrix_t<T>& gradient) {
  thread_local scratch_t<T> memory;
  const matrix_t<T> sums =
      dense_matrix(memory.get(layer.weights.size()), layer.filters(), layer.fan_in());
  const size_t chunk = rows_per_chunk(layer, out_rows), run = layer.window.size * layer.channels();
  for (size_t row = out_rows.begin; row < out_rows.end; row += chunk) {
    const range_t rows = out_rows.tile(row, chunk);
    const patches_t<T> patches = im2col(layer, rows);
    for (size_t k = 0; k < layer.fan_in(); k += run) {
      const matrix_t<T> taps{
          patches.matrix.data + patches.matrix.columns.offset(k), patches.matrix.rows, {run, 1}};
      multiply(patches.select_pixels(layer.grads_in).transposed(), taps,
               result_t<T>::store(sums.slice_columns({k, k + run}))
                   .term(rows.begin == out_rows.begin, rows.end == out_rows.end));
    }
  }
  copy_transposed(sums, gradient);
}

template <class T>
void split_weights(conv_layer_t<T>& layer) {
  parallel_blocks(estimate_conv_cycles(layer), {layer.fan_in(), max_tile_rows, 32},
                  {layer.filters(), line_elements<T>, 32}, [&](const block_t& block) {
                    sum_gradient(layer, all(layer.batch() * layer.out_height()), block,
                                 weight_update(layer, by_last_axis, block));
                  });
  update_all_biases(layer, layer.grads_in);
}

template <class T>
void fix_weights(conv_layer_t<T>& layer) {
  if (prefers_winograd(layer, function_t::fix_weights))
    return run_winograd(layer, function_t::fix_weights);
  const size_t out_rows = layer.batch() * layer.out_height();
  const bool has_more_pixels = layer.out.size() / layer.filters() > layer.fan_in();
  if (prefers_transposed_gradient(layer)) {
    split_pixels(layer, out_rows, [&](range_t rows, const matrix_t<T>& gradient) {
      sum_gradient_transposed(layer, rows, gradient);
    });
  } else if (const auto bands = plan_direct(layer, function_t::fix_weights)) {
    split_pixels(layer, bands->groups, [&](range_t groups, const matrix_t<T>& gradient) {
      sum_gradient_direct(layer, *bands, groups, gradient.data);
    });
  } else if (layer.weights.size() <= conv_private_gradient_max_weights && has_more_pixels) {
    split_pixels(layer, out_rows, [&](range_t rows, const matrix_t<T>& gradient) {
      sum_gradient(layer, rows, {all(layer.fan_in()), all(layer.filters())},
                   result_t<T>::store(gradient));
    });
  } else {
    split_weights(layer);
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::fix_weights, "tuned",
                              [](auto& layer) { fix_weights(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
