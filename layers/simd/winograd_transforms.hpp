#pragma once

// The transforms of Winograd's algorithm with six interpolation points. They map a square of pixels
// to and from 36 planes, one per pair of points, in which convolution is an elementwise product.
// Each transform processes `count` contiguous channels; `pixels` is in row-major order.

#include <array>
#include <cstddef>

namespace layerprof {

constexpr std::size_t winograd_points = 6, winograd_planes = winograd_points * winograd_points;

template <class T>
struct winograd_transforms_t {
  using to_planes_t = void (*)(const T* const* pixels, std::size_t count, T* planes,
                               std::size_t plane_stride);
  using from_planes_t = void (*)(const T* planes, std::size_t plane_stride, std::size_t count,
                                 const T* bias, T* const* pixels);

  // Both arrays are indexed by the square's side length minus 2. The largest square is an input
  // tile (B^T d B); the others are weights or output gradients (G g G^T).
  std::array<to_planes_t, winograd_points - 1> to_planes;
  // The inverse transforms, to the output or the weight gradient (A^T m A). `bias` may be null.
  std::array<from_planes_t, winograd_points - 2> from_planes;
};

// Returns the transforms of the selected instruction set.
template <class T>
const winograd_transforms_t<T>& winograd_transforms();

}  // namespace layerprof
