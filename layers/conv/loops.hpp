#pragma once

// The unoptimized loops of each function, over one block of the work. The plain variants differ
// only in how they partition the work into blocks and assign the blocks to threads.

#include "layers/conv/conv_layer.hpp"

namespace layerprof {

// Computes the block of `out` given by `images`, `rows` and `filters`.
template <class T>
void activate_block(conv_layer_t<T>& layer, range_t images, range_t rows, range_t filters) {
  const window_t window = layer.window;
  for (size_t b = images.begin; b < images.end; ++b) {
    for (size_t y = rows.begin; y < rows.end; ++y) {
      const range_t taps_y = window.taps(y, layer.in_height());
      for (size_t x = 0; x < layer.out_width(); ++x) {
        const range_t taps_x = window.taps(x, layer.in_width());
        T* sums = &layer.out(b, y, x, 0);
        for (size_t n = filters.begin; n < filters.end; ++n) sums[n] = layer.bias(n);
        for (size_t ky = taps_y.begin; ky < taps_y.end; ++ky) {
          for (size_t kx = taps_x.begin; kx < taps_x.end; ++kx) {
            for (size_t z = 0; z < layer.channels(); ++z) {
              const T value = layer.in(b, window.source(y, ky), window.source(x, kx), z);
              const T* weights = &layer.weights(ky, kx, z, 0);
              for (size_t n = filters.begin; n < filters.end; ++n) sums[n] += value * weights[n];
            }
          }
        }
      }
    }
  }
}

// Computes the block of `grads_out` given by `images` and `rows`. Each element gathers from the
// windows that cover it, so different blocks never write to the same element.
template <class T>
void calc_grads_block(conv_layer_t<T>& layer, range_t images, range_t rows) {
  const window_t window = layer.window;
  for (size_t b = images.begin; b < images.end; ++b) {
    for (size_t in_y = rows.begin; in_y < rows.end; ++in_y) {
      const range_t out_rows = window.covering(in_y, layer.out_height());
      for (size_t in_x = 0; in_x < layer.in_width(); ++in_x) {
        const range_t out_columns = window.covering(in_x, layer.out_width());
        for (size_t z = 0; z < layer.channels(); ++z) {
          T sum = 0;
          for (size_t y = out_rows.begin; y < out_rows.end; ++y) {
            for (size_t x = out_columns.begin; x < out_columns.end; ++x) {
              const T* grads = &layer.grads_in(b, y, x, 0);
              const T* weights =
                  &layer.weights(window.tap_on(in_y, y), window.tap_on(in_x, x), z, 0);
              for (size_t n = 0; n < layer.filters(); ++n) sum += grads[n] * weights[n];
            }
          }
          layer.grads_out(b, in_y, in_x, z) = sum;
        }
      }
    }
  }
}

// Updates the block of `weights` given by the window's `rows` and by `filters`.
template <class T>
void fix_weights_block(conv_layer_t<T>& layer, range_t rows, range_t filters) {
  const window_t window = layer.window;
  for (size_t ky = rows.begin; ky < rows.end; ++ky) {
    for (size_t kx = 0; kx < window.size; ++kx) {
      tensor_t<T> gradient({layer.channels(), layer.filters()});
      for (size_t b = 0; b < layer.batch(); ++b) {
        for (size_t y = 0; y < layer.out_height(); ++y) {
          for (size_t x = 0; x < layer.out_width(); ++x) {
            // A negative coordinate wraps around, so one comparison covers both edges.
            const size_t in_y = window.source(y, ky), in_x = window.source(x, kx);
            if (in_y >= layer.in_height() || in_x >= layer.in_width()) continue;
            const T* grads = &layer.grads_in(b, y, x, 0);
            for (size_t z = 0; z < layer.channels(); ++z) {
              const T value = layer.in(b, in_y, in_x, z);
              T* sums = gradient.row(z);
              for (size_t n = filters.begin; n < filters.end; ++n) sums[n] += value * grads[n];
            }
          }
        }
      }
      for (size_t z = 0; z < layer.channels(); ++z) {
        for (size_t n = filters.begin; n < filters.end; ++n) {
          layer.sgd.update(layer.weights(ky, kx, z, n), layer.weight_velocity(ky, kx, z, n),
                           gradient(z, n));
        }
      }
    }
  }
}

}  // namespace layerprof
