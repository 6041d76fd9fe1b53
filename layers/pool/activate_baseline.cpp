// Serial, one output at a time.

#include <cmath>

#include "layers/pool/pool_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void pool_element(pool_layer_t<T>& layer, size_t b, size_t y, size_t x, size_t z) {
  const window_t window = layer.window;
  const range_t taps_y = window.taps(y, layer.in_height()),
                taps_x = window.taps(x, layer.in_width());
  T sum = 0, largest = -INFINITY, winner = layer.tap_number(taps_y.begin, taps_x.begin);
  for (size_t ky = taps_y.begin; ky < taps_y.end; ++ky) {
    for (size_t kx = taps_x.begin; kx < taps_x.end; ++kx) {
      const T value = layer.in(b, window.source(y, ky), window.source(x, kx), z);
      sum += value;
      if (value > largest || std::isnan(value)) {
        largest = value;
        winner = layer.tap_number(ky, kx);
      }
    }
  }
  layer.out(b, y, x, z) = layer.is_average ? sum / static_cast<T>(layer.area()) : largest;
  if (!layer.is_average) layer.winners(b, y, x, z) = winner;
}

template <class T>
void activate(pool_layer_t<T>& layer) {
  for (size_t b = 0; b < layer.batch(); ++b) {
    for (size_t y = 0; y < layer.out_height(); ++y) {
      for (size_t x = 0; x < layer.out_width(); ++x) {
        for (size_t z = 0; z < layer.channels(); ++z) pool_element(layer, b, y, x, z);
      }
    }
  }
}

const bool added = add_variant<pool_layer_t>(function_t::activate, "baseline",
                                             [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
