#include "layers/window.hpp"

#include <stdexcept>

namespace layerprof {

shape_t window_t::out_shape(const shape_t& in_shape, size_t channels) const {
  constexpr size_t limit = 4096;  // pool stores tap numbers as floats, exact up to 2^24
  if (in_shape.rank() != 4) {
    throw std::invalid_argument("the input must be images, (batch, y, x, z), not " +
                                in_shape.text());
  }
  if (std::max({size, stride, pad}) > limit) {
    throw std::invalid_argument("size, stride and pad must be at most " + std::to_string(limit));
  }
  if (size > std::min(in_shape[1], in_shape[2]) + 2 * pad) {
    throw std::invalid_argument("size = " + std::to_string(size) +
                                " does not fit an input of shape " + in_shape.text() +
                                " with pad = " + std::to_string(pad));
  }
  const auto positions = [&](size_t extent) { return (extent + 2 * pad - size) / stride + 1; };
  return {in_shape[0], positions(in_shape[1]), positions(in_shape[2]), channels};
}

double window_t::valid_tap_fraction(size_t in_extent, size_t out_extent) const {
  // Only the `pad` windows nearest to each edge can overlap the padding.
  const size_t first = std::min(pad, out_extent),
               last = out_extent - std::min(pad, out_extent - first);
  size_t padded_taps = 0;
  for (const range_t edge : {all(first), range_t{last, out_extent}}) {
    for (size_t position = edge.begin; position < edge.end; ++position)
      padded_taps += size - taps(position, in_extent).size();
  }
  return 1 - static_cast<double>(padded_taps) / static_cast<double>(out_extent * size);
}

}  // namespace layerprof
