// out = patches x weights, on the vector microkernel. Threads partition the image rows, or the
// filters if there are too few pixels to amortize packing all the weights in each thread. Narrow
// layers use direct convolution instead, and wide layers with stride 1 use Winograd's algorithm.

#include "layers/conv/direct.hpp"
#include "layers/conv/im2col.hpp"
#include "layers/conv/winograd.hpp"
#include "layers/simd/multiply.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
  if (prefers_winograd(layer, function_t::activate))
    return run_winograd(layer, function_t::activate);
  const size_t cycles = estimate_conv_cycles(layer);
  if (const auto bands = plan_direct(layer, function_t::activate)) {
    return parallel(cycles, [&](member_t member) {
      activate_direct(layer, *bands, member.part(bands->groups));
    });
  }
  const dimension_t rows{layer.batch() * layer.out_height(), 1, divide_up(24, layer.out_width())};
  parallel_blocks(cycles, rows, {layer.filters(), line_elements<T>, 12}, [&](const block_t& block) {
    const matrix_t<T> weights = by_last_axis(layer.weights).slice_columns(block.columns);
    const T* bias = layer.has_bias() ? layer.biases.data() + block.columns.begin : nullptr;
    const size_t chunk = rows_per_chunk(layer, block.rows);
    for (size_t row = block.rows.begin; row < block.rows.end; row += chunk) {
      const patches_t<T> patches = im2col_in_place(layer, block.rows.tile(row, chunk));
      multiply(
          patches.matrix, weights,
          result_t<T>::store(patches.select_pixels(layer.out).slice_columns(block.columns), bias));
    }
  });
}

const bool added = add_variant<conv_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
