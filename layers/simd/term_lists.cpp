#include "layers/simd/term_lists.hpp"

namespace layerprof {
namespace {

// Returns the likely distance between consecutive offsets. Any value gives correct terms.
size_t estimate_step(const axis_t& axis) {
  if (axis.table == nullptr) return axis.stride;
  if (axis.run > 1 || axis.count < 4) return 1;
  const size_t* const table = axis.table;
  return table[1] - table[0] == table[2] - table[1] ? table[1] - table[0] : table[3] - table[2];
}

}  // namespace

void term_lists_t::reset(const axis_t& a_columns, const axis_t& b_rows) {
  const axis_t a = a_columns, b = b_rows;  // copies, which stores to segments_ cannot alias
  const size_t a_step = terms_.a_step = estimate_step(a), b_step = terms_.b_step = estimate_step(b);
  const auto get_padding = [&](size_t k) { return a.padding != nullptr ? a.padding[k] : 0; };
  const bool is_uniform = a.table == nullptr && b.table == nullptr && a.padding == nullptr;
  segments_.clear();
  for (size_t begin = 0, end = 0; begin < a.count; begin = end) {
    const size_t padding = get_padding(begin);
    end = is_uniform ? a.count : begin + 1;
    while (end < a.count && get_padding(end) == padding &&
           a.offset(end) - a.offset(end - 1) == a_step &&
           b.offset(end) - b.offset(end - 1) == b_step)
      ++end;
    segments_.push_back({{a.offset(begin), b.offset(begin), end - begin}, padding});
  }
  filter_segments(0);
}

void term_lists_t::filter_segments(size_t padding) {
  terms_.runs.clear();
  terms_.count = 0;
  for (const segment_t& segment : segments_) {
    if ((segment.padding & padding) == 0) terms_.add(segment.run);
  }
  selected_padding_ = padding;
}

}  // namespace layerprof
