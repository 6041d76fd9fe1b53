#include "layers/pool/pooling.hpp"

#include <cmath>
#include <span>
#include <vector>

#include "layers/simd/block_sizes.hpp"
#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/pool/pooling.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// Calls body(tag) with the widest vector type that has at most `channels` lanes.
template <class T, size_t width = lanes<T>, class Body>
HWY_INLINE void with_widest_vector(size_t channels, const Body& body) {
  if constexpr (width > 1) {
    if (channels < width) return with_widest_vector<T, width / 2>(channels, body);
  }
  body(hn::CappedTag<T, width>());
}

// Calls body(z0, z1) with the offsets of two vectors at a time, to amortize the loop overhead in
// `body`. The last vectors may overlap the previous ones.
template <class D, class Body>
HWY_INLINE void for_each_pair(D d, size_t channels, const Body& body) {
  const size_t width = hn::MaxLanes(d), last = channels - width;
  for (size_t z = 0; z < channels; z += 2 * width)
    body(std::min(z, last), std::min(z + width, last));
}

template <bool is_average, class D, class T>
HWY_NOINLINE void pool_row(D d, pool_layer_t<T>& layer, size_t b, size_t y) {
  const window_t window = layer.window;
  const size_t channels = layer.channels(), in_width = layer.in_width();
  const range_t taps_y = window.taps(y, layer.in_height());
  const T* const top = &layer.in(b, window.source(y, taps_y.begin), 0, 0);
  T* out = &layer.out(b, y, 0, 0);
  T* winners = is_average ? out : &layer.winners(b, y, 0, 0);
  const auto area = hn::Set(d, static_cast<T>(layer.area()));
  const auto size = hn::Set(d, layer.tap_number(1, 0));
  for (size_t x = 0, width = layer.out_width(); x < width;
       ++x, out += channels, winners += channels) {
    const range_t taps_x = window.taps(x, in_width);
    for_each_pair(d, channels, [&](size_t z0, size_t z1) HWY_ATTR {
      auto row_tap = hn::Set(d, layer.tap_number(taps_y.begin, taps_x.begin));
      auto result0 = hn::Set(d, is_average ? 0 : -INFINITY), result1 = result0;
      auto winner0 = row_tap, winner1 = row_tap;
      const T* row = top + window.source(x, taps_x.begin) * channels;
      for (size_t ky = taps_y.begin; ky < taps_y.end; ++ky, row += in_width * channels) {
        auto tap = row_tap;
        const auto accumulate = [&](const T* from, auto& result, auto& winner) HWY_ATTR {
          const auto value = hn::LoadU(d, from);
          const auto is_new_maximum = hn::Or(hn::Gt(value, result), hn::IsNaN(value));
          result =
              is_average ? hn::Add(result, value) : hn::IfThenElse(is_new_maximum, value, result);
          winner = hn::IfThenElse(is_new_maximum, tap, winner);
        };
        for (const T* pixel = row; pixel != row + taps_x.size() * channels; pixel += channels) {
          accumulate(pixel + z0, result0, winner0);
          accumulate(pixel + z1, result1, winner1);
          tap = hn::Add(tap, hn::Set(d, 1));
        }
        row_tap = hn::Add(row_tap, size);
      }
      hn::StoreU(is_average ? hn::Div(result0, area) : result0, d, out + z0);
      hn::StoreU(is_average ? hn::Div(result1, area) : result1, d, out + z1);
      if (is_average) return;
      hn::StoreU(winner0, d, winners + z0);
      hn::StoreU(winner1, d, winners + z1);
    });
  }
}

template <class T>
void pool_rows(pool_layer_t<T>& layer, range_t rows) {
  with_widest_vector<T>(layer.channels(), [&](auto d) HWY_ATTR {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const size_t b = row / layer.out_height(), y = row % layer.out_height();
      layer.is_average ? pool_row<true>(d, layer, b, y) : pool_row<false>(d, layer, b, y);
    }
  });
}

// A window that covers a pixel along one axis: that axis's terms of the output offset and of the
// tap number for the pixel.
template <class T>
struct cover_t {
  size_t offset;
  T tap;
};

template <class T>
void add_covers(const window_t& window, size_t at, size_t out_extent, size_t step, size_t tap_step,
                std::vector<cover_t<T>>& covers) {
  const range_t windows = window.covering(at, out_extent);
  for (size_t i = windows.begin; i < windows.end; ++i)
    covers.push_back({i * step, static_cast<T>(window.tap_on(at, i) * tap_step)});
}

// The horizontal covers of pixel x end at horizontal[ends[x]].
template <class T>
struct covers_t {
  std::vector<cover_t<T>> vertical, horizontal;
  std::vector<size_t> ends;
};

template <bool is_average, class D, class T>
HWY_NOINLINE void unpool_row(D d, pool_layer_t<T>& layer, size_t b, const covers_t<T>& covers,
                             T* to) {
  const size_t channels = layer.channels();
  const T* const grads = layer.grads_in.row(b);
  const T* const winners = is_average ? grads : layer.winners.row(b);
  const auto reciprocal_area = hn::Set(d, 1 / static_cast<T>(layer.area()));
  // Hardware prefetchers cannot track loads that alternate between this many windows. At stride 1
  // every pixel has a cover, so back() is valid below.
  const bool prefetches = layer.window.stride == 1;
  constexpr size_t prefetch_distance = pool_prefetch_lines * line<T>;
  const std::span vertical(covers.vertical);
  const cover_t<T>* const first = covers.horizontal.data();
  std::span<const cover_t<T>> horizontal(first, first);
  for (const size_t end : covers.ends) {
    horizontal = {horizontal.data() + horizontal.size(), first + end};
    for_each_pair(d, channels, [&](size_t z0, size_t z1) HWY_ATTR {
      if (prefetches) {
        const size_t newest = vertical.back().offset + horizontal.back().offset;
        for (const size_t z : {z0 + prefetch_distance, z1 + prefetch_distance}) {
          __builtin_prefetch(to + z, 1);
          __builtin_prefetch(grads + newest + z);
          __builtin_prefetch(winners + newest + z);
        }
      }
      auto sum0 = hn::Zero(d), sum1 = sum0;
      for (const cover_t<T>& y : vertical) {
        for (const cover_t<T>& x : horizontal) {
          const auto load_gradient = [&](size_t at) HWY_ATTR {
            const auto is_maximum = hn::Eq(hn::LoadU(d, winners + at), hn::Set(d, y.tap + x.tap));
            const auto grad = hn::LoadU(d, grads + at);
            return is_average ? grad : hn::IfThenElseZero(is_maximum, grad);
          };
          sum0 = hn::Add(sum0, load_gradient(y.offset + x.offset + z0));
          sum1 = hn::Add(sum1, load_gradient(y.offset + x.offset + z1));
        }
      }
      hn::StoreU(is_average ? hn::Mul(sum0, reciprocal_area) : sum0, d, to + z0);
      hn::StoreU(is_average ? hn::Mul(sum1, reciprocal_area) : sum1, d, to + z1);
    });
    to += channels;
  }
}

template <class T>
void unpool_rows(pool_layer_t<T>& layer, range_t rows) {
  const window_t window = layer.window;
  const size_t channels = layer.channels(), out_width = layer.out_width();
  thread_local covers_t<T> covers;
  covers.horizontal.clear();
  covers.ends.clear();
  for (size_t x = 0; x < layer.in_width(); ++x) {
    add_covers(window, x, out_width, channels, 1, covers.horizontal);
    covers.ends.push_back(covers.horizontal.size());
  }
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const size_t b = row / layer.in_height(), y = row % layer.in_height();
    covers.vertical.clear();
    add_covers(window, y, layer.out_height(), out_width * channels, window.size, covers.vertical);
    T* const to = &layer.grads_out(b, y, 0, 0);
    with_widest_vector<T>(channels, [&](auto d) HWY_ATTR {
      layer.is_average ? unpool_row<true>(d, layer, b, covers, to)
                       : unpool_row<false>(d, layer, b, covers, to);
    });
  }
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void pool_rows(pool_layer_t<T>& layer, range_t rows) {
  LAYERPROF_DISPATCH(pool_rows<T>)(layer, rows);
}

template <class T>
void unpool_rows(pool_layer_t<T>& layer, range_t rows) {
  LAYERPROF_DISPATCH(unpool_rows<T>)(layer, rows);
}

template void pool_rows(pool_layer_t<float>&, range_t);
template void pool_rows(pool_layer_t<double>&, range_t);
template void unpool_rows(pool_layer_t<float>&, range_t);
template void unpool_rows(pool_layer_t<double>&, range_t);

}  // namespace layerprof
#endif
