// Packs blocks of a and b into layouts that the microkernel reads sequentially.
#if defined(LAYERPROF_PACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERPROF_PACK_INL
#undef LAYERPROF_PACK_INL
#else
#define LAYERPROF_PACK_INL
#endif

#include "layers/simd/matrix.hpp"
#include "layers/simd/microkernel.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/transpose.hpp"
#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

template <class T>
constexpr size_t tile_columns = tile_vectors * lanes<T>;

// Returns the width of the next panel when `remaining` columns are left. Four vectors are split
// into two and two, because a tile that is one vector wide has more loads than multiplications. A
// panel is therefore narrower than a vector only if it is the only panel.
template <class T>
HWY_INLINE size_t panel_width(size_t remaining, size_t vectors = tile_vectors) {
  if (remaining <= vectors * lanes<T>) return remaining;
  return (remaining <= (vectors + 1) * lanes<T> ? (vectors + 1) / 2 : vectors) * lanes<T>;
}

// Packs a b with dense columns. Unused lanes are zeroed, because stale denormals would be slow.
template <class T>
HWY_INLINE void pack_rows(const matrix_t<T> b, T* panel, size_t stride) {
  const size_t width = b.columns.count;
  for (size_t k = 0; k < b.rows.count; ++k) {
    const T* from = b.data + b.rows.offset(k);
    T* to = panel + k * stride;
    if (width < lanes<T>) hn::StoreU(hn::Zero(full_t<T>()), full_t<T>(), to);
    for_each_vector<T>(
        width, [&](auto d, size_t j) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + j), d, to + j); });
  }
}

// Packs a b whose rows are dense, or have runs. Unused lanes repeat the last column.
template <class T>
void pack_columns(const matrix_t<T>& b, T* panel, size_t stride) {
  for (size_t k = 0, count = 0; k < b.rows.count; k += count) {
    count = b.rows.count_contiguous(all(b.rows.count).tile(k, b.rows.count));
    for (size_t j = 0; j < b.columns.count; j += lanes<T>) {
      const T* from[lanes<T>];
      for (size_t i = 0; i < lanes<T>; ++i) from[i] = b.at(k, std::min(j + i, b.columns.count - 1));
      interleave(from, count, panel + k * stride + j, stride);
    }
  }
}

// A block of b as the microkernel reads it: packed or in place.
template <class T>
struct panels_t {
  const T* data;
  axis_t rows;            // within a panel
  size_t panel_size = 0;  // 0 if the block is read in place

  bool is_in_place() const { return panel_size == 0; }
  // The offset from a panel of `width` columns to the next panel.
  size_t step(size_t width) const { return is_in_place() ? width : panel_size; }
};

// Returns a packed copy of `b`, which is valid until this thread's next call.
template <class T>
panels_t<T> pack(const matrix_t<T>& b) {
  const size_t stride = round_up(panel_width<T>(b.columns.count), lanes<T>);
  const size_t panel_size = b.rows.count * stride;
  thread_local scratch_t<T> memory;
  T* const packed = memory.get(panel_size * divide_up(b.columns.count, tile_columns<T>));
  T* to = packed;
  for (size_t j = 0, width = 0; j < b.columns.count; j += width, to += panel_size) {
    width = panel_width<T>(b.columns.count - j);
    const matrix_t<T> panel = b.slice_columns({j, j + width});
    if (b.columns.is_dense()) {
      pack_rows(panel, to, stride);
    } else {
      pack_columns(panel, to, stride);
    }
  }
  return {packed, {b.rows.count, stride}, panel_size};
}

// Whether `a` is column-major with a stride so large that a tile would cause cache set conflicts.
template <class T>
bool should_pack_a(const matrix_t<T>& a, size_t b_columns) {
  return !a.columns.is_dense() && a.columns.count >= gemm_pack_a_terms &&
         b_columns >= gemm_pack_a_lines * line<T> && a.rows.adjacent(0) >= line<T> &&
         a.columns.offset(2) - a.columns.offset(1) >= gemm_pack_min_stride_lines * line<T>;
}

// Returns a row-major copy of a column-major `a`, which is valid until this thread's next call.
template <class T>
matrix_t<T> pack_transposed(const matrix_t<T>& a) {
  const size_t rows = a.rows.count, depth = a.columns.count;
  const size_t stride = (divide_up(depth, line<T>) | 1) * line<T>;
  thread_local scratch_t<T> memory;
  const matrix_t<T> packed{memory.get(rows * stride),
                           {.count = rows,
                            .stride = stride,
                            .padding = a.rows.padding,
                            .omits_padding = a.rows.omits_padding},
                           {.count = depth, .padding = a.columns.padding}};
  thread_local scratch_t<size_t> table;
  size_t* const offsets = table.get(depth);
  for (size_t first = 0, count = 0; first < rows; first += count) {
    range_t group = all(rows).tile(first, gemm_a_rows);
    if (a.rows.omits_padding) group.end = a.rows.find_padding_change(group);
    count = a.rows.count_contiguous(group);
    // Omitted padding is never multiplied, so any readable elements can stand in for it.
    const size_t omitted = a.rows.omits_padding ? a.rows.padding[first] : 0;
    for (size_t k = 0; k < depth; ++k) {
      const bool is_omitted = omitted != 0 && (omitted & a.columns.padding[k]) != 0;
      offsets[k] = is_omitted ? 0 : a.rows.offset(first) + a.columns.offset(k);
    }
    pack_columns<T>({a.data, {count}, {.count = depth, .table = offsets}}, packed.at(first, 0),
                    stride);
  }
  return packed;
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
