#pragma once

#include <cmath>
#include <span>

#include "layers/range.hpp"

namespace layerprof {

// Elementwise operations on a convolution's output, applied while it is still cached:
// out = clamp(out + residual, min, max). NaN is preserved.
struct post_ops_t {
  const float* residual = nullptr;  // has the layout of the output; omitted if null
  float min = -INFINITY, max = INFINITY;

  bool is_identity() const { return residual == nullptr && min == -INFINITY && max == INFINITY; }
};

// Applies `post_ops` to `channels` of the pixels that start at out + offsets[i].
void apply_post_ops(const post_ops_t& post_ops, float* out, std::span<const size_t> offsets,
                    range_t channels);

}  // namespace layerprof
