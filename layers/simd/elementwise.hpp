#pragma once

#include "layers/simd/matrix.hpp"

namespace layerprof {

// These functions run on the calling thread, and `range` selects the elements of their arrays.

// out = in where `gate` is above zero or NaN, and 0 elsewhere.
template <class T>
void pass_where_positive(const T* gate, const T* in, T* out, range_t range);

// out = in * factors.
template <class T>
void scale(const T* in, const T* factors, T* out, range_t range);

// Sets `sums` to the sum of the rows of a matrix with dense columns.
template <class T>
void sum_rows(const matrix_t<T>& matrix, T* sums);

// Applies the logistic function to `values` in place.
template <class T>
void sigmoid(T* values, range_t range);

// out = softmax(in) over `range`.
template <class T>
void softmax(const T* in, T* out, range_t range);

// Sets `grads_out` to the gradient w.r.t. the input of a softmax whose output is `out`.
template <class T>
void softmax_grads(const T* out, const T* grads_in, T* grads_out, range_t range);

}  // namespace layerprof
