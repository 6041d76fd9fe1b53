#pragma once

// Winograd's transforms mix all pixels of a tile, so one infinity or NaN would turn all of the
// tile's results into NaN. A block that has one is computed with plain sums instead.

#include <algorithm>
#include <cmath>

#include "layers/conv/conv_layer.hpp"
#include "layers/conv/winograd_planes.hpp"

namespace layerprof {

// Returns whether the operands of the matrix products `planes` were all finite.
//
// Every pixel of a 6 x 6 input tile contributes to one of the four corner planes, and so to a whole
// row of its product. Every pixel of the other operand contributes to the plane (1, 1), and so to a
// whole column. Testing one column and one row of those planes therefore suffices.
template <class T>
bool has_finite_operands(const planes_t<T>& planes) {
  constexpr size_t last = winograd_points - 1, inner_plane = winograd_points + 1;
  T zero = 0;  // x * 0 is NaN unless x is finite
  for (const size_t plane : {size_t{0}, last, last * winograd_points, winograd_planes - 1}) {
    for (size_t row = 0; row < planes.first.rows.count; ++row)
      zero += planes.first.at(row, 0)[plane * planes.stride] * 0;
  }
  const T* const first_row = planes.first.data + inner_plane * planes.stride;
  return zero == 0 && std::all_of(first_row, first_row + planes.first.columns.count,
                                  [](T value) { return std::isfinite(value); });
}

// Calls visit(tap, input, output) for each output pixel of `tiles` and each tap of its window that
// is not on the padding. The pointers are to the first channel of the two pixels.
template <class T, class Visit>
void for_each_tap(const squares_t<T>& inputs, const squares_t<T>& outputs, range_t tiles,
                  const Visit& visit) {
  const size_t step = outputs.side, size = winograd_points + 1 - step;
  inputs.for_each(tiles, 0, nullptr, [&](size_t row, T* const* input_pixels) {
    outputs.for_each(only(tiles.begin + row), 0, nullptr, [&](size_t, T* const* output_pixels) {
      for (size_t pixel = 0; pixel < step * step; ++pixel) {
        if (output_pixels[pixel] == nullptr) continue;
        for (size_t tap = 0; tap < size * size; ++tap) {
          const size_t y = pixel / step + tap / size, x = pixel % step + tap % size;
          if (const T* input = input_pixels[y * winograd_points + x])
            visit(tap, input, output_pixels[pixel]);
        }
      }
    });
  });
}

// Computes a block of tiles and filters of activate with plain sums. With `is_flipped`, it computes
// calc_grads: the window is flipped, and channels and filters are exchanged.
template <class T>
[[gnu::noinline]] void convolve_plainly(const conv_layer_t<T>& layer, bool is_flipped,
                                        const squares_t<T>& inputs, const squares_t<T>& outputs,
                                        const block_t& block) {
  const range_t columns = block.columns;
  outputs.for_each(block.rows, 0, nullptr, [&](size_t, T* const* pixels) {
    for (T* const pixel : std::span(pixels, outputs.side * outputs.side)) {
      for (size_t n = columns.begin; pixel != nullptr && n < columns.end; ++n)
        pixel[n] = is_flipped ? 0 : layer.bias(n);
    }
  });
  const size_t channels = inputs.images.shape()[3], filters = outputs.images.shape()[3];
  const size_t taps = layer.window.size * layer.window.size;
  const size_t channel_stride = is_flipped ? 1 : filters, filter_stride = is_flipped ? channels : 1;
  for_each_tap(inputs, outputs, block.rows, [&](size_t tap, const T* input, T* output) {
    const T* const weights =
        layer.weights.data() + (is_flipped ? taps - 1 - tap : tap) * channels * filters;
    for (size_t z = 0; z < channels; ++z) {
      for (size_t n = columns.begin; n < columns.end; ++n)
        output[n] += input[z] * weights[z * channel_stride + n * filter_stride];
    }
  });
}

}  // namespace layerprof
