#pragma once

#include <vector>

#include "layers/sgd.hpp"
#include "layers/simd/matrix.hpp"

namespace layerprof {

// The destination of a matrix product, and the operation that is applied to it.
template <class T>
struct result_t {
  enum class action_t { store, add, update };

  action_t action;
  matrix_t<T> c;
  const T* bias = nullptr;
  T* velocity = nullptr;
  sgd_t sgd{};
  bool is_first = true, is_last = true;

  // c = the product, plus `bias` in every row unless it is null.
  static result_t store(const matrix_t<T>& c, const T* bias = nullptr) {
    return {action_t::store, c, bias};
  }

  // c += the product. Elements of c may alias, as they do in overlapping patches.
  static result_t add(const matrix_t<T>& c) { return {action_t::add, c}; }

  // Applies an SGD step to `weights`, with the product as their gradient. `velocity` has the same
  // layout as `weights`.
  static result_t update(const matrix_t<T>& weights, T* velocity, const sgd_t& sgd) {
    return {action_t::update, weights, nullptr, velocity, sgd};
  }

  // Returns the result for `block` of the product.
  result_t slice(const block_t& block) const {
    result_t part = *this;
    part.c = c.slice(block);
    if (bias != nullptr) part.bias += block.columns.begin;
    if (velocity != nullptr) part.velocity += part.c.data - c.data;
    return part;
  }

  // Returns the result for one term of a sum of products; `first` and `last` give its position.
  result_t term(bool first, bool last) const {
    result_t part = *this;
    part.is_first = is_first && first;
    part.is_last = is_last && last;
    if (action == action_t::store && !first) part = add(c);
    return part;
  }
};

// Computes the product of a (rows, depth) and b (depth, columns) on the calling thread. b's columns
// must be dense, or its rows must be dense or have long runs. No data is retained between calls.
template <class T>
void multiply(const matrix_t<T>& a, const matrix_t<T>& b, const result_t<T>& result);

// A constant right-hand matrix in the microkernel's layout: panels of columns, each over the whole
// depth. It is valid only for the instruction set that was selected when it was packed.
struct packed_matrix_t {
  tensor_t<float> panels;
  size_t row_stride = 0;       // within a panel
  std::vector<size_t> starts;  // the first column of each panel, and then the number of columns

  size_t panel_count() const { return starts.size() - 1; }
  range_t get_columns(range_t panel_range) const {
    return {starts[panel_range.begin], starts[panel_range.end]};
  }
};

// Requires dense columns.
packed_matrix_t pack_matrix(const matrix_t<float>& b);

// As multiply(), for the columns of `panels`. `result` covers all columns of b.
void multiply_packed(const matrix_t<float>& a, const packed_matrix_t& b, range_t panels,
                     const result_t<float>& result);

// Writes precomputed `sums`, which have dense columns, to `result` as multiply() would.
template <class T>
void apply_epilogue(const matrix_t<T>& sums, const result_t<T>& result);

}  // namespace layerprof
