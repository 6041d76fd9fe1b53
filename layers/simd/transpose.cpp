#include "layers/simd/transpose.hpp"

#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// Moving the even elements before the odd ones rotates the bits of every index by one position.
// After half a full rotation, the row and column indices are exchanged.
template <class T>
HWY_INLINE void transpose([[maybe_unused]] hn::Vec<full_t<T>> (&square)[lanes<T>]) {
#if HWY_TARGET == HWY_AVX2
  // On AVX2 it is cheaper to shuffle within the 128-bit halves, and to cross between them once.
  const full_t<T> d;
  constexpr size_t half = lanes<T> / 2;
  hn::Vec<full_t<T>> next[lanes<T>];
#pragma GCC unroll 2
  for (size_t rotation = 1; rotation < half; rotation *= 2) {
#pragma GCC unroll 4
    for (size_t i = 0; i < half; ++i) {
      const size_t from = i + i / (half / 2) * (half / 2);
      next[2 * i] = hn::InterleaveLower(d, square[from], square[from + half / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, square[from], square[from + half / 2]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes<T>; ++i) square[i] = next[i];
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < half; ++i) {
    square[i] = hn::ConcatLowerLower(d, next[half + i], next[i]);
    square[half + i] = hn::ConcatUpperUpper(d, next[half + i], next[i]);
  }
#elif HWY_TARGET != HWY_SCALAR
  constexpr size_t half = lanes<T> / 2;
#pragma GCC unroll 4
  for (size_t rotation = 1; rotation < lanes<T>; rotation *= 2) {
    hn::Vec<full_t<T>> next[lanes<T>];
#pragma GCC unroll 8
    for (size_t i = 0; i < half; ++i) {
      next[i] = hn::ConcatEven(full_t<T>(), square[2 * i + 1], square[2 * i]);
      next[half + i] = hn::ConcatOdd(full_t<T>(), square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes<T>; ++i) square[i] = next[i];
  }
#endif
}

// Copies *from(k, i) to *to(k, i), for k < `count` and each lane i. With `to_lanes`, the source is
// contiguous in k and the destination in i; otherwise the reverse.
template <class T, bool to_lanes, class From, class To>
HWY_INLINE void copy_squares(size_t count, const From& from, const To& to) {
  const full_t<T> d;
  if (count < lanes<T>) {
    for (size_t i = 0; i < lanes<T>; ++i) {
      for (size_t k = 0; k < count; ++k) *to(k, i) = *from(k, i);
    }
    return;
  }
  for (size_t start = 0; start < count; start += lanes<T>) {
    const size_t k = std::min(start, count - lanes<T>);  // the last square may overlap
    hn::Vec<full_t<T>> square[lanes<T>];
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes<T>; ++i)
      square[i] = hn::LoadU(d, to_lanes ? from(k, i) : from(k + i, 0));
    transpose<T>(square);
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes<T>; ++i)
      hn::StoreU(square[i], d, to_lanes ? to(k + i, 0) : to(k, i));
  }
}

template <class T>
HWY_NOINLINE void interleave(const T* const* rows, size_t count, T* vectors, size_t stride) {
  copy_squares<T, true>(
      count, [=](size_t k, size_t i) HWY_ATTR { return rows[i] + k; },
      [=](size_t k, size_t i) HWY_ATTR { return vectors + k * stride + i; });
}

template <class T>
void deinterleave(const T* vectors, size_t count, T* const* rows) {
  copy_squares<T, false>(
      count, [=](size_t k, size_t i) HWY_ATTR { return vectors + k * lanes<T> + i; },
      [=](size_t k, size_t i) HWY_ATTR { return rows[i] + k; });
}

template <class T>
void copy_transposed(const matrix_t<T>& from, const matrix_t<T>& to) {
  const size_t height = from.rows.count, width = from.columns.count, stride = to.rows.stride;
  size_t r = 0;
  for (; r + lanes<T> <= height; r += lanes<T>) {
    const T* rows[lanes<T>];
    for (size_t i = 0; i < lanes<T>; ++i) rows[i] = from.at(r + i, 0);
    interleave(rows, width, to.data + r, stride);
  }
  for (; r < height; ++r) {
    const T* row = from.at(r, 0);
    for (size_t c = 0; c < width; ++c) to.data[c * stride + r] = row[c];
  }
}

template <class T>
void sum_lanes(const T* vectors, size_t count, T* sums) {
  const full_t<T> d;
  for (size_t k = 0; k < count; ++k)
    sums[k] = hn::GetLane(hn::SumOfLanes(d, hn::LoadU(d, vectors + k * lanes<T>)));
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void interleave(const T* const* rows, size_t count, T* vectors, size_t stride) {
  LAYERPROF_DISPATCH(interleave<T>)(rows, count, vectors, stride);
}

template <class T>
void deinterleave(const T* vectors, size_t count, T* const* rows) {
  LAYERPROF_DISPATCH(deinterleave<T>)(vectors, count, rows);
}

template <class T>
void copy_transposed(const matrix_t<T>& from, const matrix_t<T>& to) {
  LAYERPROF_DISPATCH(copy_transposed<T>)(from, to);
}

template <class T>
void sum_lanes(const T* vectors, size_t count, T* sums) {
  LAYERPROF_DISPATCH(sum_lanes<T>)(vectors, count, sums);
}

template void interleave(const float* const*, size_t, float*, size_t);
template void interleave(const double* const*, size_t, double*, size_t);
template void deinterleave(const float*, size_t, float* const*);
template void deinterleave(const double*, size_t, double* const*);
template void copy_transposed(const matrix_t<float>&, const matrix_t<float>&);
template void copy_transposed(const matrix_t<double>&, const matrix_t<double>&);
template void sum_lanes(const float*, size_t, float*);
template void sum_lanes(const double*, size_t, double*);

}  // namespace layerprof
#endif
