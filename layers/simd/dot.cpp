#include "layers/simd/dot.hpp"

#include "layers/simd/block_sizes.hpp"
#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/dot.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

constexpr size_t a_rows = dot_a_rows, b_rows = dot_b_rows<registers>;

// Multiplies the rows of a from `m` with the rows of b from `n`. Row indices of b are clamped.
template <class T, size_t rows>
void dot_tile(const matrix_t<T>& a, size_t m, const matrix_t<T>& b, size_t n,
              const matrix_t<T>& c) {
  const full_t<T> d;
  const size_t depth = a.columns.count, distance = std::min(depth, dot_prefetch_bytes / sizeof(T));
  const size_t next_tile_offset = b_rows * b.rows.stride - depth;
  const T* a_pointers[rows];
  const T* b_pointers[b_rows];
  hn::Vec<full_t<T>> sums[rows][b_rows];
  for (size_t r = 0; r < rows; ++r) a_pointers[r] = a.at(m + r, 0);
#pragma GCC unroll 6
  for (size_t s = 0; s < b_rows; ++s) {
    b_pointers[s] = b.at(std::min(n + s, b.rows.count - 1), 0);
#pragma GCC unroll 4
    for (size_t r = 0; r < rows; ++r) sums[r][s] = hn::Zero(d);
  }

  const auto add_products = [&](const auto& load) HWY_ATTR {
    hn::Vec<full_t<T>> b_vectors[b_rows];
#pragma GCC unroll 6
    for (size_t s = 0; s < b_rows; ++s) b_vectors[s] = load(b_pointers[s]);
#pragma GCC unroll 4
    for (size_t r = 0; r < rows; ++r) {
      const auto a_vector = load(a_pointers[r]);
#pragma GCC unroll 6
      for (size_t s = 0; s < b_rows; ++s)
        sums[r][s] = hn::MulAdd(a_vector, b_vectors[s], sums[r][s]);
    }
  };
  size_t k = 0;
  for (; k + lanes<T> <= depth; k += lanes<T>) {
    if (k % line<T> == 0) {
      const size_t prefetch_offset = k + distance + (k + distance < depth ? 0 : next_tile_offset);
#pragma GCC unroll 6
      for (size_t s = 0; s < b_rows; ++s) __builtin_prefetch(b_pointers[s] + prefetch_offset);
    }
    add_products([&](const T* row) HWY_ATTR { return hn::LoadU(d, row + k); });
  }
  if (k < depth) {
    // The last vector ends at the end of the row. Its lanes that were already summed are masked.
    const auto overlap_mask = hn::FirstN(d, lanes<T> - (depth - k));
    add_products([&](const T* row) HWY_ATTR {
      return hn::IfThenZeroElse(overlap_mask, hn::LoadU(d, row + depth - lanes<T>));
    });
  }

#pragma GCC unroll 4
  for (size_t r = 0; r < rows; ++r) {
    T* to = c.at(m + r, n);
#pragma GCC unroll 6
    for (size_t s = 0; s < b_rows; ++s) {
      if (n + s < b.rows.count) to[s] = hn::GetLane(hn::SumOfLanes(d, sums[r][s]));
    }
  }
}

template <class T>
void dot_rows(const matrix_t<T>& a, const matrix_t<T>& b, const matrix_t<T>& c) {
  constexpr std::array by_rows = {dot_tile<T, 1>, dot_tile<T, 2>, dot_tile<T, 3>,
                                  dot_tile<T, a_rows>};
  for (size_t n = 0; n < b.rows.count; n += b_rows) {
    for (size_t m = 0; m < a.rows.count; m += a_rows) {
      by_rows[std::min(a_rows, a.rows.count - m) - 1](a, m, b, n, c);
    }
  }
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void dot_rows(const matrix_t<T>& a, const matrix_t<T>& b, const matrix_t<T>& c) {
  LAYERPROF_DISPATCH(dot_rows<T>)(a, b, c);
}

template void dot_rows(const matrix_t<float>&, const matrix_t<float>&, const matrix_t<float>&);
template void dot_rows(const matrix_t<double>&, const matrix_t<double>&, const matrix_t<double>&);

}  // namespace layerprof
#endif
