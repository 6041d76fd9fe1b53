// Partitions a matrix product into cache blocks, and those into tiles for the microkernel.

#include "layers/simd/multiply.hpp"

#include "layers/simd/prefetching.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/targets.hpp"
#include "layers/simd/term_lists.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/multiply.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/epilogue-inl.hpp"
#include "layers/simd/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

constexpr size_t tile_rows = tile_rows_for<registers>;

HWY_INLINE void list_offsets(const axis_t& axis, range_t range, size_t* offsets) {
  for (size_t i = 0; i < range.size(); ++i) offsets[i] = axis.offset(range.begin + i);
}

// The properties that all tiles in one panel of b have in common.
template <class T>
struct panel_t {
  range_t columns;
  const T* b;
  T* c;
  size_t vectors;
  vector_offsets_t vector_offsets;
  size_t c_padding;
  bool is_direct;  // the microkernel can write directly to c
};

template <class T>
std::span<const panel_t<T>> list_panels(const panels_t<T>& b, const result_t<T>& result,
                                        range_t columns, size_t max_vectors) {
  thread_local scratch_t<panel_t<T>> memory;
  panel_t<T>* const panels = memory.get(divide_up(columns.size(), tile_columns<T>));
  const axis_t& axis = result.c.columns;
  const bool updates = result.action == result_t<T>::action_t::update;
  size_t count = 0;
  const T* data = b.data;
  for (size_t j = columns.begin, width = 0; j < columns.end; j += width, data += b.step(width)) {
    width = panel_width<T>(columns.end - j, max_vectors);
    // The last vector ends at the end of the panel, and may overlap the previous vector.
    const size_t last = std::max(width, lanes<T>) - lanes<T>;
    panels[count++] = {{j, j + width},
                       data,
                       result.c.data + axis.offset(j),
                       divide_up(width, lanes<T>),
                       {0, std::min(lanes<T>, last), last},
                       axis.shared_padding({j, j + width}),
                       !updates && axis.adjacent(j) >= width && width >= lanes<T>};
  }
  return {panels, count};
}

// Multiplies all rows of a by one block of b, which gives `columns` of the result. With
// `streams_a`, a is not in L2, so each row of tiles prefetches the next rows of a.
template <class T>
void multiply_block(const matrix_t<T>& a, const panels_t<T>& b, const result_t<T>& result,
                    range_t columns, lookahead_t<T> lookahead, bool streams_a) {
  using action_t = typename result_t<T>::action_t;
  const microkernel_t<T>& kernel = microkernel<T>();
  const bool updates = result.action == action_t::update,
             is_deep = a.columns.count >= gemm_deep_terms;
  const bool streams_c =
      result.is_first || a.rows.count * columns.size() * sizeof(T) > cache_blocks.gemm_block;
  // A wide tile requires b in place and a direct write to c.
  const bool is_wide =
      b.is_in_place() && !updates && result.c.columns.is_dense() && !a.rows.omits_padding &&
      kernel.broadcast[balanced_length(a.rows.count, tile_rows) - 1].back() != nullptr;
  const auto panels = list_panels(b, result, columns, is_wide ? wide_tile_vectors : tile_vectors);
  HWY_ALIGN T sums[tile_rows * tile_columns<T>];
  size_t a_rows[tile_rows], c_rows[tile_rows], sums_rows[tile_rows], bias_rows[tile_rows] = {};
  list_offsets({tile_rows, tile_columns<T>}, all(tile_rows), sums_rows);

  thread_local term_lists_t thread_term_lists;
  term_lists_t& term_lists = thread_term_lists;
  term_lists.reset(a.columns, b.rows);
  tile_t<T> tile{nullptr, {a.data, a_rows}, nullptr, {}, {}, {}, {}};
  row_tiles_t row_tiles(a.rows, tile_rows);
  for (range_t rows = row_tiles.get_next(), next_rows; !rows.empty(); rows = next_rows) {
    next_rows = row_tiles.get_next();
    list_offsets(a.rows, rows, a_rows);
    list_offsets(result.c.rows, rows, c_rows);
    const size_t c_padding = result.c.rows.shared_padding(rows);
    tile.terms = &term_lists.select(a.rows.shared_padding(rows));
    const auto& by_width = kernel.broadcast[rows.size() - 1];
    // Listing the lines of short runs would cost more than their misses.
    const bool prefetches_a = streams_a && tile.terms->a_step == 1 &&
                              tile.terms->count >= 2 * line<T> * tile.terms->runs.size();
    const size_t rows_per_panel = prefetches_a ? divide_up(tile_rows, panels.size()) : 0;
    size_t prefetched_row = next_rows.begin;

    for (const panel_t<T>& panel : panels) {
      if ((c_padding & panel.c_padding) != 0) continue;
      const size_t j = panel.columns.begin, width = panel.columns.size();
      prefetch_list_t<T> prefetch_list;
      if (updates) {
        const size_t prefetch_distance = is_deep ? 0 : gemm_prefetch_tiles * tile_columns<T>;
        prefetch_list.add_rows(panel.c + prefetch_distance, {c_rows, rows.size()}, width);
        if (result.sgd.has_velocity())
          prefetch_list.add_rows(result.velocity + j + prefetch_distance, {c_rows, rows.size()},
                                 width);
      } else if (is_deep && panel.is_direct && streams_c) {
        prefetch_list.add_rows(panel.c, {c_rows, rows.size()}, width);
      }
      for (const range_t part = next_rows.tile(prefetched_row, rows_per_panel);
           prefetched_row < part.end; ++prefetched_row) {
        for (const terms_t::run_t& run : tile.terms->runs)
          prefetch_list.add_run(a.data + a.rows.offset(prefetched_row) + run.a_offset, run.count);
      }
      lookahead.step(prefetch_list);

      tile.b = panel.b;
      tile.b_vector_offsets = tile.c_vector_offsets = panel.vector_offsets;
      tile.prefetch_lines = prefetch_list.lines();
      tile.addend = {};
      tile.c = {sums, sums_rows};
      if (panel.is_direct) {
        tile.c = {panel.c, c_rows};
        if (result.action == action_t::add) tile.addend = {panel.c, c_rows};
        if (result.bias != nullptr) tile.addend = {result.bias + j, bias_rows};
      }
      by_width[panel.vectors - 1](tile);
      if (!panel.is_direct)
        apply_epilogue_rows<T>({sums, tile_columns<T>, rows.size(), c_rows}, result, panel.columns);
    }
  }
}

// The dimensions of the blocks of b, and whether they are packed.
struct blocking_t {
  size_t depth, width;
  bool is_packed;
};

template <class T>
size_t get_block_depth() {
  return cache_blocks.gemm_tile_rows / (tile_rows * sizeof(T));
}

// Whether a must be read from beyond L2 for a block of b: at first, and again if it is large.
// Patches overlap, so their size is unknown.
template <class T>
bool is_streamed(const matrix_t<T>& a, bool is_first_column) {
  return is_first_column || (a.columns.is_dense() &&
                             a.rows.count * a.columns.count * sizeof(T) > cache_blocks.resident);
}

template <class T>
blocking_t choose_packed_blocking(size_t depth, size_t width) {
  const size_t block_size = cache_blocks.gemm_block / sizeof(T);
  const size_t block_depth = balanced_length(
      depth, std::max(get_block_depth<T>(), block_size / round_up(width, lanes<T>)), line<T>);
  return {
      block_depth,
      balanced_length(width, std::max(tile_columns<T>, block_size / block_depth), tile_columns<T>),
      true};
}

template <class T>
blocking_t choose_blocking(size_t a_rows, const matrix_t<T>& b) {
  const size_t block_size = cache_blocks.gemm_block / sizeof(T);
  const size_t depth = b.rows.count, width = b.columns.count;

  if (b.columns.is_dense() && width >= lanes<T> && a_rows <= gemm_in_place_tiles * tile_rows) {
    if (depth * width * sizeof(T) <= cache_blocks.resident) return {depth, width, false};
    const size_t block_depth =
        balanced_length(depth, std::max(gemm_in_place_depth, gemm_in_place_elements / width));
    return {block_depth,
            balanced_length(width, std::max(tile_columns<T>, block_size / (block_depth + a_rows)),
                            tile_columns<T>),
            false};
  }
  return choose_packed_blocking<T>(depth, width);
}

// Calls visit(block, next block) on the blocks of `whole`, column by column. The last `next` is
// empty.
template <class Visit>
HWY_INLINE void for_each_block(const block_t& whole, size_t depth, size_t width,
                               const Visit& visit) {
  const auto get_block = [&](size_t k, size_t j) {
    if (k == whole.rows.end) k = whole.rows.begin, j = whole.columns.tile(j, width).end;
    return block_t{whole.rows.tile(k, depth), whole.columns.tile(j, width)};
  };
  for (block_t block = get_block(whole.rows.begin, whole.columns.begin), next; !block.empty();
       block = next) {
    next = get_block(block.rows.end, block.columns.begin);
    visit(block, next);
  }
}

// Each block of b stays in L2 while all of a is streamed, and the next block may be prefetched.
template <class T>
void multiply_blocks(const matrix_t<T>& a, const matrix_t<T>& b, const result_t<T>& result) {
  const range_t depth = all(b.rows.count), columns = all(b.columns.count);
  const blocking_t blocking = choose_blocking(a.rows.count, b);
  const bool looks_ahead = depth.end * columns.end * sizeof(T) > cache_blocks.gemm_block;
  for_each_block(
      {depth, columns}, blocking.depth, blocking.width,
      [&](const block_t& block, const block_t& next) HWY_ATTR {
        const size_t tiles =
            divide_up(a.rows.count, tile_rows) * divide_up(block.columns.size(), tile_columns<T>);
        const matrix_t<T> part = b.slice(block);
        const bool is_packed = blocking.is_packed || part.columns.count < lanes<T>;
        multiply_block(
            a.slice_columns(block.rows), is_packed ? pack(part) : panels_t<T>{part.data, part.rows},
            result.term(block.rows.begin == 0, block.rows.end == depth.end), block.columns,
            next.empty() || !is_packed || !looks_ahead ? lookahead_t<T>()
                                                       : lookahead_t<T>(b.slice(next), tiles),
            is_streamed(a, block.columns.begin == 0));
      });
}

template <class T>
void multiply(const matrix_t<T>& a, const matrix_t<T>& b, const result_t<T>& result) {
  if (!should_pack_a(a, b.columns.count)) return multiply_blocks(a, b, result);
  const range_t rows = all(a.rows.count), depth = all(a.columns.count);
  const size_t length = balanced_length(depth.end, get_block_depth<T>(), line<T>);
  const size_t height = balanced_length(
      rows.end, std::max(line<T>, cache_blocks.outer_block / 2 / sizeof(T) / length), line<T>);
  for (size_t m = 0; m < rows.end; m += height) {
    for (size_t k = 0; k < depth.end; k += length) {
      const block_t block{rows.tile(m, height), depth.tile(k, length)};
      multiply_blocks(pack_transposed(a.slice(block)), b.slice_rows(block.columns),
                      result.slice({block.rows, all(b.columns.count)})
                          .term(k == 0, block.columns.end == depth.end));
    }
  }
}

inline packed_matrix_t pack_matrix(const matrix_t<float>& b) {
  const size_t columns = b.columns.count;
  packed_matrix_t packed{{}, round_up(panel_width<float>(columns), lanes<float>), {0}};
  for (size_t j = 0; j < columns;) packed.starts.push_back(j += panel_width<float>(columns - j));
  packed.panels = tensor_t<float>({packed.panel_count(), b.rows.count, packed.row_stride});
  for (size_t panel = 0; panel < packed.panel_count(); ++panel) {
    pack_rows(b.slice_columns(packed.get_columns(only(panel))), packed.panels.row(panel),
              packed.row_stride);
  }
  return packed;
}

inline void multiply_packed(const matrix_t<float>& a, const packed_matrix_t& b, range_t panels,
                            const result_t<float>& result) {
  const range_t depth = all(a.columns.count);
  const size_t panel_size = depth.end * b.row_stride;
  const size_t row_tiles = divide_up(a.rows.count, tile_rows);
  const blocking_t blocking =
      choose_packed_blocking<float>(depth.end, b.get_columns(panels).size());
  for_each_block({depth, panels}, blocking.depth, divide_up(blocking.width, tile_columns<float>),
                 [&](const block_t& block, const block_t& next) HWY_ATTR {
                   const auto get_data = [&](const block_t& part) {
                     return b.panels.row(part.columns.begin) + part.rows.begin * b.row_stride;
                   };
                   // With fewer tiles, the prefetches would take longer than the arithmetic.
                   lookahead_t<float> lookahead;
                   if (!next.empty() && row_tiles >= tile_vectors) {
                     lookahead = {{get_data(next),
                                   {next.columns.size(), panel_size},
                                   {next.rows.size() * b.row_stride}},
                                  row_tiles * block.columns.size()};
                   }
                   multiply_block<float>(
                       a.slice_columns(block.rows),
                       {get_data(block), {block.rows.size(), b.row_stride}, panel_size},
                       result.term(block.rows.begin == 0, block.rows.end == depth.end),
                       b.get_columns(block.columns), lookahead,
                       is_streamed(a, block.columns.begin == panels.begin));
                 });
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
void multiply(const matrix_t<T>& a, const matrix_t<T>& b, const result_t<T>& result) {
  LAYERPROF_DISPATCH(multiply<T>)(a, b, result);
}

template <class T>
void apply_epilogue(const matrix_t<T>& sums, const result_t<T>& result) {
  LAYERPROF_DISPATCH(apply_epilogue<T>)(sums, result);
}

packed_matrix_t pack_matrix(const matrix_t<float>& b) {
  return LAYERPROF_DISPATCH(pack_matrix)(b);
}

void multiply_packed(const matrix_t<float>& a, const packed_matrix_t& b, range_t panels,
                     const result_t<float>& result) {
  LAYERPROF_DISPATCH(multiply_packed)(a, b, panels, result);
}

template void multiply(const matrix_t<float>&, const matrix_t<float>&, const result_t<float>&);
template void multiply(const matrix_t<double>&, const matrix_t<double>&, const result_t<double>&);
template void apply_epilogue(const matrix_t<float>&, const result_t<float>&);
template void apply_epilogue(const matrix_t<double>&, const result_t<double>&);

}  // namespace layerprof
#endif
