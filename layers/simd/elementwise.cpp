#include "layers/simd/elementwise.hpp"

#include "layers/simd/block_sizes.hpp"
#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// Calls body(tag, i) on whole vectors and then on single elements. This compiles faster than
// for_each_vector, and the arrays are long enough for the scalar tail to be negligible.
template <class T, class Body>
HWY_INLINE void for_range(range_t range, const Body& body) {
  size_t i = range.begin;
  for (; i + lanes<T> <= range.end; i += lanes<T>) body(full_t<T>(), i);
  for (; i < range.end; ++i) body(hn::CappedTag<T, 1>(), i);
}

// Highway's Exp has a limited domain and maps NaN to zero, so clamp x and propagate NaN.
template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  const auto limit = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 88 : 706);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Min(x, limit)));
}

// Returns the sum of term(tag, i) over `range`. An element may be evaluated twice.
template <class T, class Term>
HWY_INLINE T sum_terms(range_t range, const Term& term) {
  if (range.size() < lanes<T>) {
    T sum = 0;
    for (size_t i = range.begin; i < range.end; ++i)
      sum += hn::GetLane(term(hn::CappedTag<T, 1>(), i));
    return sum;
  }
  const full_t<T> d;
  auto sums = hn::Zero(d);
  size_t i = range.begin;
  for (; i + lanes<T> <= range.end; i += lanes<T>) sums = hn::Add(sums, term(d, i));
  if (i < range.end) {
    const size_t last = range.end - lanes<T>;
    sums = hn::Add(sums, hn::IfThenZeroElse(hn::FirstN(d, i - last), term(d, last)));
  }
  return hn::GetLane(hn::SumOfLanes(d, sums));
}

template <class T>
void pass_where_positive(const T* gate, const T* in, T* out, range_t range) {
  for_range<T>(range, [=](auto d, size_t i) HWY_ATTR {
    const auto is_blocked = hn::Le(hn::LoadU(d, gate + i), hn::Zero(d));
    hn::StoreU(hn::IfThenZeroElse(is_blocked, hn::LoadU(d, in + i)), d, out + i);
  });
}

template <class T>
void scale(const T* in, const T* factors, T* out, range_t range) {
  for_range<T>(range, [=](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, in + i), hn::LoadU(d, factors + i)), d, out + i);
  });
}

// Short contiguous rows are summed in groups of lanes<T> rows, so that they fill whole vectors.
template <class T>
void sum_rows(const matrix_t<T>& matrix, T* sums) {
  const auto add = [](const T* from, T* to, size_t count) HWY_ATTR {
    for_range<T>(all(count), [=](auto d, size_t i) HWY_ATTR {
      hn::StoreU(hn::Add(hn::LoadU(d, to + i), hn::LoadU(d, from + i)), d, to + i);
    });
  };
  const size_t width = matrix.columns.count, rows = matrix.rows.count;
  std::fill_n(sums, width, 0);
  size_t r = 0;
  if (matrix.rows.stride == width && width <= sum_short_row &&
      rows >= sum_rows_per_lane * lanes<T>) {
    HWY_ALIGN T group[lanes<T> * sum_short_row];
    std::fill_n(group, lanes<T> * width, 0);
    for (; r + lanes<T> <= rows; r += lanes<T>) add(matrix.at(r, 0), group, lanes<T> * width);
    for (size_t i = 0; i < lanes<T>; ++i) add(group + i * width, sums, width);
  }
  for (; r + 4 <= rows; r += 4) {
    const T* from[] = {matrix.at(r, 0), matrix.at(r + 1, 0), matrix.at(r + 2, 0),
                       matrix.at(r + 3, 0)};
    for_range<T>(all(width), [=](auto d, size_t i) HWY_ATTR {
      auto sum = hn::LoadU(d, sums + i);
      for (const T* row : from) sum = hn::Add(sum, hn::LoadU(d, row + i));
      hn::StoreU(sum, d, sums + i);
    });
  }
  for (; r < rows; ++r) add(matrix.at(r, 0), sums, width);
}

template <class T>
void sigmoid(T* values, range_t range) {
  for_range<T>(range, [=](auto d, size_t i) HWY_ATTR {
    const auto one = hn::Set(d, 1);
    hn::StoreU(hn::Div(one, hn::Add(one, exp(d, hn::Neg(hn::LoadU(d, values + i))))), d,
               values + i);
  });
}

template <class T>
void softmax(const T* in, T* out, range_t range) {
  const full_t<T> full;
  auto maxima = hn::Set(full, in[range.begin]);
  for_range<T>(range, [&](auto d, size_t i) HWY_ATTR {
    maxima = hn::Max(maxima, hn::MaxLanes(d) == 1 ? hn::Set(full, in[i]) : hn::LoadU(full, in + i));
  });
  const T largest = hn::GetLane(hn::MaxOfLanes(full, maxima));
  const T reciprocal_sum = 1 / sum_terms<T>(range, [=](auto d, size_t i) HWY_ATTR {
                             const auto power =
                                 exp(d, hn::Sub(hn::LoadU(d, in + i), hn::Set(d, largest)));
                             hn::StoreU(power, d, out + i);
                             return power;
                           });
  for_range<T>(range, [=](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, out + i), hn::Set(d, reciprocal_sum)), d, out + i);
  });
}

template <class T>
void softmax_grads(const T* out, const T* grads_in, T* grads_out, range_t range) {
  const T mean = sum_terms<T>(range, [=](auto d, size_t i) HWY_ATTR {
    return hn::Mul(hn::LoadU(d, out + i), hn::LoadU(d, grads_in + i));
  });
  for_range<T>(range, [=](auto d, size_t i) HWY_ATTR {
    const auto excess = hn::Sub(hn::LoadU(d, grads_in + i), hn::Set(d, mean));
    hn::StoreU(hn::Mul(hn::LoadU(d, out + i), excess), d, grads_out + i);
  });
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void pass_where_positive(const T* gate, const T* in, T* out, range_t range) {
  LAYERPROF_DISPATCH(pass_where_positive<T>)(gate, in, out, range);
}

template <class T>
void scale(const T* in, const T* factors, T* out, range_t range) {
  LAYERPROF_DISPATCH(scale<T>)(in, factors, out, range);
}

template <class T>
void sum_rows(const matrix_t<T>& matrix, T* sums) {
  LAYERPROF_DISPATCH(sum_rows<T>)(matrix, sums);
}

template <class T>
void sigmoid(T* values, range_t range) {
  LAYERPROF_DISPATCH(sigmoid<T>)(values, range);
}

template <class T>
void softmax(const T* in, T* out, range_t range) {
  LAYERPROF_DISPATCH(softmax<T>)(in, out, range);
}

template <class T>
void softmax_grads(const T* out, const T* grads_in, T* grads_out, range_t range) {
  LAYERPROF_DISPATCH(softmax_grads<T>)(out, grads_in, grads_out, range);
}

template void pass_where_positive(const float*, const float*, float*, range_t);
template void pass_where_positive(const double*, const double*, double*, range_t);
template void scale(const float*, const float*, float*, range_t);
template void scale(const double*, const double*, double*, range_t);
template void sum_rows(const matrix_t<float>&, float*);
template void sum_rows(const matrix_t<double>&, double*);
template void sigmoid(float*, range_t);
template void sigmoid(double*, range_t);
template void softmax(const float*, float*, range_t);
template void softmax(const double*, double*, range_t);
template void softmax_grads(const float*, const float*, float*, range_t);
template void softmax_grads(const double*, const double*, double*, range_t);

}  // namespace layerprof
#endif
