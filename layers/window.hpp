#pragma once

#include "layers/range.hpp"
#include "layers/shape.hpp"

namespace layerprof {

// The square window that conv and pool slide over an image. A "tap" is an index within the window
// along one axis, from 0 to `size` - 1.
struct window_t {
  size_t size, stride, pad;

  // Returns (batch, y, x, channels). Throws std::invalid_argument if the window does not fit
  // `in_shape`.
  shape_t out_shape(const shape_t& in_shape, size_t channels) const;

  // The input coordinate of `tap` for the output coordinate `position`. Wraps around if negative.
  size_t source(size_t position, size_t tap) const { return position * stride + tap - pad; }

  // The taps at output coordinate `position` that fall on the image rather than on its padding.
  range_t taps(size_t position, size_t in_extent) const {
    const size_t start = position * stride;
    const auto tap_at = [&](size_t edge) { return std::min(size, edge - std::min(edge, start)); };
    return {tap_at(pad), tap_at(pad + in_extent)};
  }

  // The fraction of all taps along one axis that fall on the image.
  double valid_tap_fraction(size_t in_extent, size_t out_extent) const;

  // The output coordinates whose windows cover the input coordinate `position`.
  range_t covering(size_t position, size_t out_extent) const {
    const size_t padded = position + pad;
    const size_t first = padded < size ? 0 : (padded - size) / stride + 1;
    return {std::min(first, out_extent), std::min(padded / stride + 1, out_extent)};
  }

  // The tap of the window at output coordinate `position` that covers the input coordinate
  // `source`.
  size_t tap_on(size_t source, size_t position) const { return source + pad - position * stride; }
};

}  // namespace layerprof
