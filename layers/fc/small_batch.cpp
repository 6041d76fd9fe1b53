// A weight-stationary kernel: a tile of the weights stays in registers while the kernel iterates
// over the samples, so each weight is loaded once and none is copied.

#include "layers/fc/small_batch.hpp"

#include "layers/simd/targets.hpp"
#include "layers/simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/fc/small_batch.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// `sums` and `in` are stored in order of use: tile by tile, and within a tile sample by sample.
template <class T>
struct panel_t {
  size_t samples, columns;
  T* sums;      // null unless grads_out is computed
  const T* in;  // null unless the weights are updated
  T *weights, *velocity;
  size_t row_stride;
  const T* factors;  // act_grad, with a row for each row of the weights
  sgd_step_t<T> sgd_step;
};

// Processes the tile whose rows start at `first` and are `gap` elements apart. The first sample's
// data is at `panel_offset`, and the samples are `width` elements apart.
template <size_t rows, size_t vectors, class T, class D>
HWY_INLINE void backward_tile(D d, const panel_t<T>& panel, const T* factors, size_t first,
                              size_t gap, size_t panel_offset, size_t width) {
  hn::Vec<D> tile[rows][vectors], line[vectors];
  const auto for_each_element = [](const auto& body) HWY_ATTR {
#pragma GCC unroll 8
    for (size_t r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (size_t v = 0; v < vectors; ++v) body(r, v);
    }
  };
  const T* const end = factors + panel.samples * rows;
  if (panel.sums != nullptr) {
    for_each_element([&](size_t r, size_t v) HWY_ATTR {
      tile[r][v] = hn::LoadU(d, panel.weights + first + r * gap + v * lanes<T>);
    });
    T* sums = panel.sums + panel_offset;
    for (const T* factor = factors; factor != end; factor += rows, sums += width) {
      for (size_t v = 0; v < vectors; ++v) line[v] = hn::LoadU(d, sums + v * lanes<T>);
      for_each_element([&](size_t r, size_t v) HWY_ATTR {
        line[v] = hn::MulAdd(hn::Set(d, factor[r]), tile[r][v], line[v]);
      });
      for (size_t v = 0; v < vectors; ++v) hn::StoreU(line[v], d, sums + v * lanes<T>);
    }
  }
  if (panel.in != nullptr) {
    for_each_element([&](size_t r, size_t v) HWY_ATTR { tile[r][v] = hn::Zero(d); });
    const T* in = panel.in + panel_offset;
    for (const T* factor = factors; factor != end; factor += rows, in += width) {
      for (size_t v = 0; v < vectors; ++v) line[v] = load_once(d, in + v * lanes<T>);
      for_each_element([&](size_t r, size_t v) HWY_ATTR {
        tile[r][v] = hn::MulAdd(hn::Set(d, factor[r]), line[v], tile[r][v]);
      });
    }
    for_each_element([&](size_t r, size_t v) HWY_ATTR {
      const size_t at = first + r * gap + v * lanes<T>;
      panel.sgd_step.apply(d, tile[r][v], panel.weights + at, panel.velocity + at);
    });
  }
}

// Processes the columns from `column` on, which do not fill a tile.
template <class T, size_t rows>
HWY_NOINLINE void backward_tail(const panel_t<T> panel, const T* factors, size_t first, size_t gap,
                                size_t column, size_t width) {
  for_each_vector<T>(
      panel.columns,
      [&](auto d, size_t i) HWY_ATTR {
        const size_t within = i & (width - 1);
        backward_tile<rows, 1>(d, panel, factors, first + i, gap,
                               (i - within) * panel.samples + within, width);
      },
      column);
}

// The rows are split into `streams` contiguous ranges, and a tile takes one row from each. Each
// stream then reads memory sequentially, which suits hardware prefetchers.
template <class T, size_t streams, size_t vectors>
HWY_NOINLINE void backward_panel(const panel_t<T> panel, size_t rows) {
  constexpr size_t width = vectors * lanes<T>;
  const size_t length = rows / streams, gap = length * panel.row_stride;
  const bool fetches_velocity = panel.in != nullptr && panel.sgd_step.has_velocity;
  const size_t distance = fc_prefetch_bytes / sizeof(T) / streams / (fetches_velocity ? 2 : 1);
  // A stream continues in the next row, after skipping the columns outside the panel.
  const size_t skipped = panel.row_stride - panel.columns;
  const size_t prefetch_offset = distance + distance / panel.columns * skipped;
  const size_t wrap_column = panel.columns - distance % panel.columns;
  T factors[std::max(fc_update_batch, fc_grads_batch) * streams];
  for (size_t n = 0; n < length; ++n) {
    for (size_t r = 0; r < streams; ++r) {
      const T* row_factors = panel.factors + (n + r * length) * panel.samples;
      for (size_t b = 0; b < panel.samples; ++b) factors[b * streams + r] = row_factors[b];
    }
    const size_t first = n * panel.row_stride;
    size_t i = 0;
    for (; i + width <= panel.columns; i += width) {
      const size_t prefetch_index = first + i + prefetch_offset + (i < wrap_column ? 0 : skipped);
      for (size_t j = 0; j < width; j += line<T>) {
        for (size_t r = 0; r < streams; ++r)
          __builtin_prefetch(panel.weights + prefetch_index + r * gap + j);
        if (!fetches_velocity) continue;
        for (size_t r = 0; r < streams; ++r)
          __builtin_prefetch(panel.velocity + prefetch_index + r * gap + j);
      }
      backward_tile<streams, vectors>(full_t<T>(), panel, factors, first + i, gap,
                                      i * panel.samples, width);
    }
    if (i < panel.columns) backward_tail<T, streams>(panel, factors, first, gap, i, width);
  }
  for (size_t n = length * streams; n < rows; ++n)
    backward_tail<T, 1>(panel, panel.factors + n * panel.samples, n * panel.row_stride, 0, 0,
                        width);
}

template <class T>
struct panel_kernel_t {
  size_t width;
  void (*run)(panel_t<T>, size_t rows);
};

template <class T, size_t streams, size_t vectors>
constexpr panel_kernel_t<T> panel_kernel{vectors * lanes<T>, backward_panel<T, streams, vectors>};

// Main memory is fastest with few streams that each advance one cache line at a time. Cached
// weights are faster with a tall tile, which loads and stores the sums less often.
template <class T>
panel_kernel_t<T> choose_kernel(const fc_layer_t<T>& layer, bool updates) {
  if constexpr (lanes<T> == line<T>) {
    if (layer.batch() <= fc_streaming_batch && layer.weights.bytes() > cache_blocks.beyond_cache)
      return panel_kernel<T, fc_streaming_rows, 1>;
  }
  return updates ? panel_kernel<T, fc_update_rows, fc_tile_vectors>
                 : panel_kernel<T, tile_rows_for<registers>, fc_tile_vectors>;
}

// Calls body(tag, pointer into `matrix`, offset in a panel) for each vector of `matrix`.
template <class T, class Body>
HWY_INLINE void for_each_panel_offset(const matrix_t<T>& matrix, size_t width, const Body& body) {
  const size_t samples = matrix.rows.count, columns = matrix.columns.count;
  for (size_t b = 0; b < samples; ++b) {
    T* row = matrix.at(b, 0);
    for (size_t i = 0; i < columns; i += width) {
      for_each_vector<T>(std::min(width, columns - i), [&](auto d, size_t j) HWY_ATTR {
        body(d, row + i + j, i * samples + b * width + j);
      });
    }
  }
}

template <class T>
void backward_block(fc_layer_t<T>& layer, const block_t& block, T* grads, bool updates) {
  if (block.empty()) return;
  const size_t samples = layer.batch(), rows = block.rows.size();
  const auto [width, kernel] = choose_kernel(layer, updates);
  const size_t copies = grads != nullptr && updates ? 2 : 1;
  const size_t max_columns = balanced_length(
      block.columns.size(), cache_blocks.fc_panel / sizeof(T) / samples / copies, width);
  const size_t copy_size = samples * round_up(max_columns, width);

  thread_local scratch_t<T> memory;
  T* const sums = memory.get(2 * copy_size + samples * rows);
  T* const in = sums + copy_size;
  T* const factors = in + copy_size;
  copy_transposed(by_first_axis(layer.act_grad).slice_columns(block.rows),
                  dense_matrix(factors, rows, samples));

  for (size_t i = block.columns.begin; i < block.columns.end; i += max_columns) {
    const range_t columns = block.columns.tile(i, max_columns);
    const size_t weight_offset = block.rows.begin * layer.inputs() + i;
    if (grads != nullptr) std::fill_n(sums, copy_size, 0);
    if (updates) {
      for_each_panel_offset(by_first_axis(layer.in).slice_columns(columns), width,
                            [&](auto d, const T* from, size_t panel_offset)
                                HWY_ATTR { hn::StoreU(hn::LoadU(d, from), d, in + panel_offset); });
    }
    kernel({.samples = samples,
            .columns = columns.size(),
            .sums = grads != nullptr ? sums : nullptr,
            .in = updates ? in : nullptr,
            .weights = layer.weights.data() + weight_offset,
            .velocity = layer.weight_velocity.data() + weight_offset,
            .row_stride = layer.inputs(),
            .factors = factors,
            .sgd_step = sgd_step_t<T>(layer.sgd)},
           rows);
    if (grads != nullptr) {
      for_each_panel_offset(dense_matrix(grads, samples, layer.inputs()).slice_columns(columns),
                            width, [&](auto d, T* to, size_t panel_offset) HWY_ATTR {
                              hn::StoreU(hn::LoadU(d, sums + panel_offset), d, to);
                            });
    }
  }
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void backward_block(fc_layer_t<T>& layer, const block_t& block, T* grads, bool updates) {
  LAYERPROF_DISPATCH(backward_block<T>)(layer, block, grads, updates);
}

template void backward_block(fc_layer_t<float>&, const block_t&, float*, bool);
template void backward_block(fc_layer_t<double>&, const block_t&, double*, bool);

}  // namespace layerprof
#endif
