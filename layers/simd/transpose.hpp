#pragma once

// Transposes between rows and vectors that have one lane per row. The number of rows is the lane
// count of the selected instruction set.

#include "layers/simd/matrix.hpp"

namespace layerprof {

// Writes `count` vectors, `stride` elements apart. Lane i of vector k is rows[i][k].
template <class T>
void interleave(const T* const* rows, size_t count, T* vectors, size_t stride);

// The inverse of interleave(), for contiguous vectors.
template <class T>
void deinterleave(const T* vectors, size_t count, T* const* rows);

// to = from transposed. Both have dense columns.
template <class T>
void copy_transposed(const matrix_t<T>& from, const matrix_t<T>& to);

// Sets sums[k] to the sum of the lanes of the k-th vector.
template <class T>
void sum_lanes(const T* vectors, size_t count, T* sums);

}  // namespace layerprof
