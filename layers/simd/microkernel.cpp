#include "layers/simd/microkernel.hpp"

#include <utility>

#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/simd/microkernel.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

template <class T, size_t vectors>
HWY_INLINE size_t get_vector_offset(const vector_offsets_t& vector_offsets, size_t v) {
  if constexpr (vectors <= tile_vectors) return vector_offsets[v];
  return v + 1 == vectors ? vector_offsets.back() : v * lanes<T>;
}

// Returns the number of terms between two bursts. A 32-bit division is several times faster.
HWY_INLINE size_t get_prefetch_interval(size_t terms, size_t lines) {
  if (lines < tile_prefetch_burst) return terms;
  return std::max(
      1U, static_cast<unsigned>(terms) / static_cast<unsigned>(lines / tile_prefetch_burst));
}

template <class T, size_t rows, size_t vectors, bool is_lanewise>
void multiply_tile(const tile_t<T>& tile) {
  const full_t<T> d;
  hn::Vec<full_t<T>> sums[rows][vectors];
  const T* a[rows];
#pragma GCC unroll 8
  for (size_t r = 0; r < rows; ++r) {
    a[r] = opaque(tile.a.data + tile.a.offsets[r]);
#pragma GCC unroll 6
    for (size_t v = 0; v < vectors; ++v) sums[r][v] = hn::Zero(d);
  }
  const vector_offsets_t b_offsets = {0, tile.b_vector_offsets[1] - tile.b_vector_offsets[0],
                                      tile.b_vector_offsets[2] - tile.b_vector_offsets[0]};
  size_t a_step = tile.terms->a_step, b_step_bytes = tile.terms->b_step * sizeof(T);

  // The prefetches are spread over the terms: a long burst would stall the loop or be dropped.
  const T* const* next_line = tile.prefetch_lines.data();
  const T* const* const prefetch_end = next_line + tile.prefetch_lines.size();
  const size_t interval = get_prefetch_interval(tile.terms->count, tile.prefetch_lines.size());
  for (const terms_t::run_t& run : tile.terms->runs) {
    size_t a_offset = run.a_offset;
    const T* b = tile.b + tile.b_vector_offsets[0] + run.b_offset;
    for (size_t remaining = run.count; remaining > 0;) {
      size_t count = std::min(remaining, interval);
      remaining -= count;
      if (!is_lanewise && prefetch_end - next_line >= std::ptrdiff_t{tile_prefetch_burst}) {
        for (size_t i = 0; i < tile_prefetch_burst; ++i) prefetch(*next_line++);
      }
      do {
        hn::Vec<full_t<T>> b_row[vectors];
#pragma GCC unroll 6
        for (size_t v = 0; v < vectors; ++v) {
          b_row[v] = load_once(d, b + get_vector_offset<T, vectors>(b_offsets, v));
          // The hardware does not move a line per vector from L2 to L1 in time.
          if constexpr (!is_lanewise && lanes<T> == line<T>)
            __builtin_prefetch(b + (tile_prefetch_terms * vectors + v) * lanes<T>);
        }
#pragma GCC unroll 8
        for (size_t r = 0; r < rows; ++r) {
          const T* from = a[r] + a_offset;
          const auto factor = is_lanewise ? load_once(d, from) : hn::Set(d, *from);
#pragma GCC unroll 6
          for (size_t v = 0; v < vectors; ++v)
            sums[r][v] = hn::MulAdd(factor, b_row[v], sums[r][v]);
        }
        a_offset += read_from_memory(a_step);
        b = reinterpret_cast<const T*>(reinterpret_cast<const char*>(b) +
                                       read_from_memory(b_step_bytes));
      } while (--count != 0);
    }
  }
  while (next_line != prefetch_end) prefetch(*next_line++);

  // Row by row, so that the addend may alias c even if its rows overlap.
  const rows_t<const T> addend = tile.addend;
  const rows_t<T> c = tile.c;
  const vector_offsets_t vector_offsets = tile.c_vector_offsets;
#pragma GCC unroll 8
  for (size_t r = 0; r < rows; ++r) {
    if (addend.data != nullptr) {
      const T* from = addend.data + addend.offsets[r];
#pragma GCC unroll 6
      for (size_t v = 0; v < vectors; ++v)
        sums[r][v] = hn::Add(sums[r][v],
                             hn::LoadU(d, from + get_vector_offset<T, vectors>(vector_offsets, v)));
    }
    T* to = c.data + c.offsets[r];
#pragma GCC unroll 6
    for (size_t v = 0; v < vectors; ++v)
      hn::StoreU(sums[r][v], d, to + get_vector_offset<T, vectors>(vector_offsets, v));
  }
}

template <class T, size_t rows, size_t vectors>
constexpr typename microkernel_t<T>::function_t select_if_registers_suffice() {
  if constexpr ((rows + 1) * vectors < registers) return multiply_tile<T, rows, vectors, false>;
  return nullptr;
}

template <class T, size_t rows, size_t... v>
constexpr auto list_widths(std::index_sequence<v...> /*vectors*/) {
  return std::array{select_if_registers_suffice<T, rows, v + 1>()...};
}

template <class T, size_t... r>
constexpr microkernel_t<T> list_shapes(std::index_sequence<r...> /*rows*/) {
  return {lanes<T>,
          sizeof...(r),
          {list_widths<T, r + 1>(std::make_index_sequence<wide_tile_vectors>())...},
          {multiply_tile<T, r + 1, tile_vectors, true>...}};
}

template <class T>
const microkernel_t<T>& microkernel() {
  static constexpr auto shapes =
      list_shapes<T>(std::make_index_sequence<tile_rows_for<registers>>());
  return shapes;
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

template <class T>
const microkernel_t<T>& microkernel() {
  return LAYERPROF_DISPATCH(microkernel<T>)();
}

template const microkernel_t<float>& microkernel();
template const microkernel_t<double>& microkernel();

}  // namespace layerprof
#endif
