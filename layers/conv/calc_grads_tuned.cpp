// The patch gradient, grads_in x weights^T, is computed tile by tile on the vector microkernel and
// accumulated directly into the overlapping patches. Threads partition the images or the channels.
// Narrow layers use direct convolution or activate with flipped weights instead, and wide layers
// with stride 1 use Winograd's algorithm.

#include "layers/conv/direct.hpp"
#include "layers/conv/im2col.hpp"
#include "layers/conv/winograd.hpp"
#include "layers/simd/multiply.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/team.hpp"
#include "layers/simd/transpose.hpp"

namespace layerprof {
namespace {

// At stride 1 the gradient is a convolution of grads_in with the flipped weights. That reduces over
// the whole window as well as the filters, which is faster when there are few filters.
template <class T>
bool prefers_flipped_weights(const conv_layer_t<T>& layer) {
  const window_t window = layer.window;
  return window.stride == 1 && window.size > std::max<size_t>(1, window.pad) &&
         layer.filters() <= conv_flip_filters &&
         layer.channels() >= conv_flip_ratio * std::max(layer.filters(), line_elements<T>);
}

template <class T>
void convolve_flipped(conv_layer_t<T>& layer) {
  const size_t size = layer.window.size, channels = layer.channels(), filters = layer.filters();
  conv_layer_t<T> flipped(layer.out.shape(), channels, {size, 1, size - 1 - layer.window.pad},
                          false);
  thread_local scratch_t<T> memory;
  flipped.weights.borrow(memory.get(layer.weights.size()));
  flipped.in.borrow(layer.grads_in.data());
  flipped.out.borrow(layer.grads_out.data());
  for (size_t ky = 0; ky < size; ++ky) {
    for (size_t kx = 0; kx < size; ++kx) {
      copy_transposed(
          dense_matrix(&layer.weights(ky, kx, 0, 0), channels, filters),
          dense_matrix(&flipped.weights(size - 1 - ky, size - 1 - kx, 0, 0), filters, channels));
    }
  }
  find_variant(layer.type(), function_t::activate, "tuned").template kernel<T>()(flipped);
}

// If windows do not overlap, each window row's gradient can be stored directly in grads_out.
template <class T>
bool has_separate_windows(const conv_layer_t<T>& layer) {
  const auto [size, stride, pad] = layer.window;
  return pad == 0 && size <= stride && (size == 1 || size * layer.channels() >= line_elements<T>);
}

template <class T>
void calc_grads_separate(conv_layer_t<T>& layer, const block_t& thread_block) {
  const size_t size = layer.window.size, stride = layer.window.stride, channels = layer.channels();
  const size_t height = layer.out_height(), width = layer.out_width();
  const matrix_t<T> pixels = by_last_axis(layer.grads_out).slice_columns(thread_block.columns);
  const bool has_gaps = height * width * size * size < layer.in_height() * layer.in_width();
  const auto get_first_input_pixel = [&](size_t row) {
    return (row / height * layer.in_height() + row % height * stride) * layer.in_width();
  };
  const size_t chunk = rows_per_chunk(layer, thread_block.rows),
               run = size * thread_block.columns.size();
  std::vector<size_t> window_offsets;
  for (size_t top = thread_block.rows.begin; top < thread_block.rows.end; top += chunk) {
    const range_t rows = thread_block.rows.tile(top, chunk);
    window_offsets.clear();
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const range_t input_pixels{get_first_input_pixel(row), get_first_input_pixel(row + 1)};
      for (size_t x = 0; x < width; ++x)
        window_offsets.push_back((input_pixels.begin + x * stride) * channels);
      for (size_t i = input_pixels.begin; has_gaps && i < input_pixels.end; ++i)
        std::fill_n(pixels.at(i, 0), thread_block.columns.size(), 0);
    }
    for (size_t ky = 0; ky < size; ++ky) {
      const size_t first = ky * size * channels + thread_block.columns.begin;
      multiply(by_last_axis(layer.grads_in).slice_rows({rows.begin * width, rows.end * width}),
               by_last_axis(layer.weights).slice_rows({first, first + run}).transposed(),
               result_t<T>::store({pixels.at(ky * layer.in_width(), 0),
                                   {.count = window_offsets.size(), .table = window_offsets.data()},
                                   {run}}));
    }
  }
}

// At a larger stride, each phase of the input is a convolution of grads_in with some of the taps.
// That stores each result once, but has partial tiles at the edges and no vectors across the
// window.
template <class T>
bool prefers_phases(const conv_layer_t<T>& layer) {
  const auto [size, stride, pad] = layer.window;
  return stride > 1 && size > stride && size <= max_masked_window &&
         std::min(layer.channels(), layer.filters()) >= 2 * line_elements<T> &&
         layer.out.size() / layer.filters() >= 2 * conv_in_place_pixels;
}

// `block` has rows of grads_out, and channels.
template <class T>
void calc_grads_by_phases(conv_layer_t<T>& layer, const block_t& block) {
  const size_t stride = layer.window.stride;
  const size_t chunk = balanced_length(
      block.rows.size(), divide_up(conv_chunk_pixels * stride * stride, layer.in_width()));
  for (size_t row = block.rows.begin; row < block.rows.end; row += chunk) {
    for (size_t phase = 0; phase < stride * stride; ++phase) {
      const auto [patches, weights] =
          list_phase(layer, block.rows.tile(row, chunk), phase / stride, phase % stride);
      if (patches.pixels.count == 0) continue;
      multiply(
          patches.matrix, weights.slice_columns(block.columns),
          result_t<T>::store(patches.select_pixels(layer.grads_out).slice_columns(block.columns)));
    }
  }
}

template <class T>
void calc_grads(conv_layer_t<T>& layer) {
  if (prefers_winograd(layer, function_t::calc_grads))
    return run_winograd(layer, function_t::calc_grads);
  if (prefers_flipped_weights(layer)) return convolve_flipped(layer);
  const size_t cycles = estimate_conv_cycles(layer), channels = layer.channels();
  if (prefers_phases(layer)) {
    const size_t phases = layer.window.stride * layer.window.stride;
    return parallel_blocks(
        cycles, {layer.batch() * layer.in_height(), 1, divide_up(24 * phases, layer.in_width())},
        {channels, line_elements<T>, 12},
        [&](const block_t& block) { calc_grads_by_phases(layer, block); });
  }
  const auto bands = plan_direct(layer, function_t::calc_grads);
  if (!bands && has_separate_windows(layer)) {
    // For size > 1, a window row is contiguous in memory only if it includes all channels.
    return parallel_blocks(
        cycles, {layer.batch() * layer.out_height(), 1, divide_up(24, layer.out_width())},
        {channels, layer.window.size == 1 ? line_elements<T> : channels, 12},
        [&](const block_t& block) { calc_grads_separate(layer, block); });
  }
  parallel(cycles, [&](member_t member) {
    if (bands) return calc_grads_direct(layer, *bands, member.part(bands->groups));
    const size_t height = layer.out_height(),
                 packing_overhead = divide_up(48, height * layer.out_width());
    const block_t thread_block =
        member.block({layer.batch(), 1, packing_overhead}, {layer.channels(), line_elements<T>, 4});
    if (thread_block.empty()) return;
    const matrix_t<T> weights = select_channel_weights(layer, thread_block.columns).transposed();
    const size_t chunk = divide_up(
        rows_per_chunk(layer, {thread_block.rows.begin * height, thread_block.rows.end * height}),
        height);
    for (size_t b = thread_block.rows.begin; b < thread_block.rows.end; b += chunk) {
      const range_t images = thread_block.rows.tile(b, chunk);
      const patches_t<T> patches = zeroed_patches(layer, images, thread_block.columns);
      multiply(patches.select_pixels(layer.grads_in), weights, result_t<T>::add(patches.matrix));
      write_grads_out(layer, patches.matrix, images, thread_block.columns);
    }
  });
}

const bool added = add_variant<conv_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
