#pragma once

// Divides the left-hand matrix of a product into rows of tiles, and lists the terms of each. A tile
// skips the terms that are padding in all of its rows.

#include <vector>

#include "layers/simd/matrix.hpp"
#include "layers/simd/microkernel.hpp"

namespace layerprof {

// Iterates over the rows of tiles. If padding is omitted, all rows of a tile have the same mask.
class row_tiles_t {
 public:
  row_tiles_t(const axis_t& rows, size_t max_height) : rows_(rows), max_height_(max_height) {}

  // Returns an empty range after the last tile.
  range_t get_next() {
    if (group_.empty()) {
      if (group_.end == rows_.count) return group_;
      group_.end = rows_.omits_padding ? rows_.find_padding_change({group_.begin, rows_.count})
                                       : rows_.count;
      // The last tiles are each one row shorter, because a single very short tile would be slow.
      tile_count_ = divide_up(group_.size(), max_height_);
      height_ = divide_up(group_.size(), tile_count_);
    }
    const size_t height = group_.size() > tile_count_ * (height_ - 1) ? height_ : height_ - 1;
    --tile_count_;
    group_.begin += height;
    return {group_.begin - height, group_.begin};
  }

 private:
  axis_t rows_;
  size_t max_height_, height_ = 0, tile_count_ = 0;
  range_t group_;  // the remaining rows that may share a tile
};

// The terms of one block of a product.
class term_lists_t {
 public:
  void reset(const axis_t& a_columns, const axis_t& b_rows);

  // Returns the terms for rows of a whose common padding mask is `padding`.
  const terms_t& select(size_t padding) {
    if (padding != selected_padding_) filter_segments(padding);
    return terms_;
  }

 private:
  struct segment_t {
    terms_t::run_t run;
    size_t padding;
  };

  void filter_segments(size_t padding);

  std::vector<segment_t> segments_;
  terms_t terms_;
  size_t selected_padding_ = 0;
};

}  // namespace layerprof
