// The reference implementation, against which every other variant is checked. Each output pixel
// scatters its gradient to the input pixels in its window.

#include "layers/conv/conv_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void scatter_pixel_gradient(conv_layer_t<T>& layer, size_t b, size_t y, size_t x) {
  const window_t window = layer.window;
  const range_t taps_y = window.taps(y, layer.in_height()),
                taps_x = window.taps(x, layer.in_width());
  const T* grads = &layer.grads_in(b, y, x, 0);
  const size_t filters = layer.filters();
  for (size_t ky = taps_y.begin; ky < taps_y.end; ++ky) {
    for (size_t kx = taps_x.begin; kx < taps_x.end; ++kx) {
      T* sums = &layer.grads_out(b, window.source(y, ky), window.source(x, kx), 0);
      for (size_t z = 0; z < layer.channels(); ++z) {
        const T* weights = &layer.weights(ky, kx, z, 0);
        T sum = 0;
        // A sequential reduction here would dominate the time of checking a whole network.
#pragma omp simd reduction(+ : sum) simdlen(8)
        for (size_t n = 0; n < filters; ++n) sum += grads[n] * weights[n];
        sums[z] += sum;
      }
    }
  }
}

template <class T>
void calc_grads(conv_layer_t<T>& layer) {
  layer.grads_out.clear();
  for (size_t b = 0; b < layer.batch(); ++b) {
    for (size_t y = 0; y < layer.out_height(); ++y) {
      for (size_t x = 0; x < layer.out_width(); ++x) scatter_pixel_gradient(layer, b, y, x);
    }
  }
}

const bool added = add_variant<conv_layer_t>(function_t::calc_grads, "reference",
                                             [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
