// Serial. Each output's gradient goes to its window's maximum, or is divided evenly over the
// window.

#include "layers/pool/pool_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void calc_grads(pool_layer_t<T>& layer) {
  const window_t window = layer.window;
  layer.grads_out.clear();
  for (size_t b = 0; b < layer.batch(); ++b) {
    for (size_t y = 0; y < layer.out_height(); ++y) {
      const range_t taps_y = window.taps(y, layer.in_height());
      for (size_t x = 0; x < layer.out_width(); ++x) {
        const range_t taps_x = window.taps(x, layer.in_width());
        for (size_t ky = taps_y.begin; ky < taps_y.end; ++ky) {
          for (size_t kx = taps_x.begin; kx < taps_x.end; ++kx) {
            T* sums = &layer.grads_out(b, window.source(y, ky), window.source(x, kx), 0);
            for (size_t z = 0; z < layer.channels(); ++z) {
              const T grad = layer.grads_in(b, y, x, z);
              if (layer.is_average) {
                sums[z] += grad / static_cast<T>(layer.area());
              } else if (layer.winners(b, y, x, z) == layer.tap_number(ky, kx)) {
                sums[z] += grad;
              }
            }
          }
        }
      }
    }
  }
}

const bool added = add_variant<pool_layer_t>(function_t::calc_grads, "baseline",
                                             [](auto& layer) { calc_grads(layer); });

}  // namespace
}  // namespace layerprof
