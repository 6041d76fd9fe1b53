#pragma once

// Selects the cache lines that the microkernel prefetches while it computes a tile.

#include <array>
#include <span>

#include "layers/simd/block_sizes.hpp"
#include "layers/simd/matrix.hpp"

namespace layerprof {

// The cache lines to prefetch during one tile. Lines beyond gemm_prefetch_lines are ignored.
template <class T>
class prefetch_list_t {
 public:
  void add(const T* address) {
    if (count_ < lines_.size()) lines_[count_++] = address;
  }

  void add_rows(const T* data, std::span<const size_t> offsets, size_t width) {
    for (size_t j = 0; j < width; j += line_elements<T>) {
      for (const size_t offset : offsets) add(data + offset + j);
    }
  }

  void add_run(const T* data, size_t length) {
    const size_t lines = std::min(divide_up(length, line_elements<T>), lines_.size() - count_);
    for (size_t i = 0; i < lines; ++i) lines_[count_ + i] = data + i * line_elements<T>;
    count_ += lines;
  }

  std::span<const T* const> lines() const { return {lines_.data(), count_}; }

 private:
  std::array<const T*, gemm_prefetch_lines> lines_;
  size_t count_ = 0;
};

// Spreads the prefetching of `matrix` over `steps` calls of step(), along its dense axis.
template <class T>
class lookahead_t {
 public:
  lookahead_t() = default;
  lookahead_t(const matrix_t<T>& matrix, size_t steps)
      : matrix_(matrix.columns.is_dense() ? matrix : matrix.transposed()),
        lines_per_step_(divide_up(
            matrix_.rows.count * divide_up(matrix_.columns.count, line_elements<T>), steps)) {}

  void step(prefetch_list_t<T>& prefetch_list) {
    for (size_t remaining = lines_per_step_; remaining > 0 && row_ < matrix_.rows.count;) {
      const size_t length = std::min(remaining * line_elements<T>, matrix_.columns.count - column_);
      prefetch_list.add_run(matrix_.at(row_, column_), length);
      remaining -= divide_up(length, line_elements<T>);
      column_ += length;
      if (column_ >= matrix_.columns.count) column_ = 0, ++row_;
    }
  }

 private:
  matrix_t<T> matrix_;
  size_t lines_per_step_ = 0, row_ = 0, column_ = 0;
};

}  // namespace layerprof
