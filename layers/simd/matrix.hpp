#pragma once

#include "layers/range.hpp"
#include "layers/tensor.hpp"

namespace layerprof {

// The offsets of a matrix's rows or columns: multiples of `stride`, or the entries of `table`.
struct axis_t {
  size_t count = 0;
  size_t stride = 1;
  const size_t* table = nullptr;
  size_t run = 1;  // the table consists of runs of this many consecutive offsets
  // Optional bit masks, set on both axes or on neither. An element is padding if the masks of its
  // row and its column intersect. Padding reads as zero and need not be written.
  const size_t* padding = nullptr;
  // For the rows of a left-hand matrix: its padding is not in memory, and must not be read.
  bool omits_padding = false;

  size_t offset(size_t i) const { return table != nullptr ? table[i] : i * stride; }
  bool is_dense() const { return table == nullptr && stride == 1; }

  // The number of elements from index `i` on that are contiguous in memory.
  size_t adjacent(size_t i) const { return is_dense() ? count - i : run - i % run; }

  // As adjacent(), within `range`, for a table that may start in the middle of a run.
  size_t count_contiguous(range_t range) const {
    if (is_dense()) return range.size();
    size_t length = 1;
    while (length < range.size() && offset(range.begin + length) == offset(range.begin) + length)
      ++length;
    return length;
  }

  // The first index in `range` whose padding mask differs from the first one's, or its end.
  size_t find_padding_change(range_t range) const {
    size_t i = range.begin + 1;
    while (i < range.end && padding[i] == padding[range.begin]) ++i;
    return i;
  }

  // The intersection of the padding masks of `range`.
  size_t shared_padding(range_t range) const {
    if (padding == nullptr) return 0;
    size_t bits = ~size_t{0};
    for (size_t i = range.begin; i < range.end; ++i) bits &= padding[i];
    return bits;
  }
};

// A view whose element (r, c) is data[rows.offset(r) + columns.offset(c)]. With offset tables it
// can describe all patches of an image without a copy, which turns convolution into a matrix
// product.
template <class T>
struct matrix_t {
  T* data = nullptr;
  axis_t rows, columns;

  T* at(size_t r, size_t c) const { return data + rows.offset(r) + columns.offset(c); }
  matrix_t transposed() const { return {data, columns, rows}; }

  // If the columns have a table, `range` must start at a run boundary, or adjacent() is incorrect.
  matrix_t slice_columns(range_t range) const {
    matrix_t part = *this;
    part.columns.count = range.size();
    if (columns.padding != nullptr) part.columns.padding += range.begin;
    if (columns.table != nullptr) {
      part.columns.table += range.begin;
    } else {
      part.data += range.begin * columns.stride;
    }
    return part;
  }
  matrix_t slice_rows(range_t range) const {
    return transposed().slice_columns(range).transposed();
  }
  matrix_t slice(const block_t& block) const {
    return slice_rows(block.rows).slice_columns(block.columns);
  }
};

template <class T>
matrix_t<T> dense_matrix(T* data, size_t rows, size_t columns) {
  return {data, {rows, columns}, {columns, 1}};
}

// Views `tensor` as a matrix with one row per index of its outermost axis.
template <class T>
matrix_t<T> by_first_axis(const tensor_t<T>& tensor) {
  return dense_matrix(tensor.data(), tensor.shape()[0], tensor.shape().row_size());
}

// Views `tensor` as a matrix with one column per index of its innermost axis.
template <class T>
matrix_t<T> by_last_axis(const tensor_t<T>& tensor) {
  const size_t columns = tensor.shape().extents().back();
  return dense_matrix(tensor.data(), tensor.size() / columns, columns);
}

}  // namespace layerprof
