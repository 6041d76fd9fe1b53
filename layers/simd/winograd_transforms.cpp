#include "layers/simd/winograd_transforms.hpp"

#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// The interpolation points are 0, p, -p, q, -q and infinity. These values of p and q give a quarter
// of the rounding error of 1 and 2.
constexpr double pairs[] = {2.0 / 3, 3.0 / 2};
constexpr size_t points = winograd_points;

template <class D>
HWY_INLINE hn::Vec<D> constant(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

// For each point, the dot product of x with the Lagrange basis polynomial of that point. Uses pq =
// 1.
template <class D, class V>
HWY_INLINE void transform_line(D d, const V (&x)[points], V (&y)[points]) {
  const V sum_of_squares = constant(d, pairs[0] * pairs[0] + pairs[1] * pairs[1]);
  y[0] = hn::NegMulAdd(sum_of_squares, x[2], hn::Add(x[0], x[4]));
  y[5] = hn::NegMulAdd(sum_of_squares, x[3], hn::Add(x[1], x[5]));
#pragma GCC unroll 2
  for (size_t pair = 0; pair < 2; ++pair) {
    const double p = pairs[pair], qq = 1 / (p * p), scale = 1 / (2 * p * p * (p * p - qq));
    const V even = hn::Mul(constant(d, scale), hn::NegMulAdd(constant(d, qq), x[2], x[4]));
    const V odd = hn::NegMulAdd(constant(d, qq), x[1], x[3]);
    y[2 * pair + 1] = hn::MulAdd(constant(d, scale * p), odd, even);
    y[2 * pair + 2] = hn::NegMulAdd(constant(d, scale * p), odd, even);
  }
}

// Evaluates the polynomial with coefficients x at each point.
template <class D, class V, size_t side>
  requires(side < points)
HWY_INLINE void transform_line(D d, const V (&x)[side], V (&y)[points]) {
  y[0] = x[0];
  y[5] = x[side - 1];
#pragma GCC unroll 2
  for (size_t pair = 0; pair < 2; ++pair) {
    const double p = pairs[pair];
    V halves[2] = {x[0], x[1]};  // the even terms, and the odd terms divided by p
#pragma GCC unroll 3
    for (size_t i = 2; i < side; ++i)
      halves[i % 2] = hn::MulAdd(constant(d, i < 4 ? p * p : p * p * p * p), x[i], halves[i % 2]);
    y[2 * pair + 1] = hn::MulAdd(constant(d, p), halves[1], halves[0]);
    y[2 * pair + 2] = hn::NegMulAdd(constant(d, p), halves[1], halves[0]);
  }
}

// The transposed evaluation: y[i] is the sum of each x times the i-th power of its point.
template <class D, class V, size_t side>
  requires(side < points)
HWY_INLINE void transform_line(D d, const V (&x)[points], V (&y)[side]) {
  const V at_p[] = {hn::Add(x[1], x[2]), hn::Sub(x[1], x[2])};
  const V at_q[] = {hn::Add(x[3], x[4]), hn::Sub(x[3], x[4])};
  y[0] = hn::Add(hn::Add(x[0], at_p[0]), at_q[0]);
  double power = 1;
#pragma GCC unroll 4
  for (size_t i = 1; i < side; ++i) {
    power *= pairs[0];
    const V factor = constant(d, power);
    const V sum =
        i + 1 == side ? hn::MulAdd(factor, at_p[i % 2], x[5]) : hn::Mul(factor, at_p[i % 2]);
    y[i] = hn::MulAdd(constant(d, 1 / power), at_q[i % 2], sum);
  }
}

// Transforms the columns and then the rows. from(i) and to(i, vector) take row-major indices.
template <size_t from_side, size_t to_side, class D, class From, class To>
HWY_INLINE void transform_square(D d, const From& from, const To& to) {
  hn::Vec<D> columns[from_side][to_side];
#pragma GCC unroll 1
  for (size_t c = 0; c < from_side; ++c) {
    hn::Vec<D> column[from_side];
#pragma GCC unroll 6
    for (size_t r = 0; r < from_side; ++r) column[r] = load_once(d, from(r * from_side + c));
    transform_line(d, column, columns[c]);
  }
#pragma GCC unroll 1
  for (size_t r = 0; r < to_side; ++r) {
    hn::Vec<D> row[from_side], result[to_side];
#pragma GCC unroll 6
    for (size_t c = 0; c < from_side; ++c) row[c] = columns[c][r];
    transform_line(d, row, result);
#pragma GCC unroll 6
    for (size_t c = 0; c < to_side; ++c) to(r * to_side + c, result[c]);
  }
}

// Calls body(tag, i) to cover `count` elements. The last vector may overlap the one before it.
template <class T, class Body>
HWY_INLINE void for_channels(size_t count, const Body& body) {
  if (count >= lanes<T>) {
    for (size_t i = 0; i < count; i += lanes<T>) body(full_t<T>(), std::min(i, count - lanes<T>));
  } else if constexpr (lanes<T> > 1) {
    for (size_t i = 0; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
  }
}

template <class T, size_t side>
void to_planes(const T* const* pixels, size_t count, T* planes, size_t plane_stride) {
  for_channels<T>(count, [=](auto d, size_t z) HWY_ATTR {
    transform_square<side, points>(
        d, [=](size_t i) HWY_ATTR { return pixels[i] + z; },
        [=](size_t i, auto value)
            HWY_ATTR { hn::StoreU(value, d, planes + i * plane_stride + z); });
  });
}

template <class T, size_t side>
void from_planes(const T* planes, size_t plane_stride, size_t count, const T* bias,
                 T* const* pixels) {
  for_channels<T>(count, [=](auto d, size_t z) HWY_ATTR {
    const auto start = bias != nullptr ? hn::LoadU(d, bias + z) : hn::Zero(d);
    transform_square<points, side>(
        d, [=](size_t i) HWY_ATTR { return planes + i * plane_stride + z; },
        [=](size_t i, auto value)
            HWY_ATTR { hn::StoreU(hn::Add(value, start), d, pixels[i] + z); });
  });
}

template <class T>
const winograd_transforms_t<T>& winograd_transforms() {
  static constexpr winograd_transforms_t<T> by_side = {
      {to_planes<T, 2>, to_planes<T, 3>, to_planes<T, 4>, to_planes<T, 5>, to_planes<T, 6>},
      {from_planes<T, 2>, from_planes<T, 3>, from_planes<T, 4>, from_planes<T, 5>}};
  return by_side;
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
const winograd_transforms_t<T>& winograd_transforms() {
  return LAYERPROF_DISPATCH(winograd_transforms<T>)();
}

template const winograd_transforms_t<float>& winograd_transforms();
template const winograd_transforms_t<double>& winograd_transforms();

}  // namespace layerprof
#endif
