#pragma once

// Implicit im2col: a view of the input as a matrix of patches, with a row per output pixel and a
// column per tap and channel of the window. The view indexes a padded copy of the images, so pixels
// are not duplicated for each patch. Image rows are numbered consecutively across the batch. A view
// uses the calling thread's scratch memory, and is valid until that thread creates another.

#include "layers/conv/conv_layer.hpp"
#include "layers/simd/matrix.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {

// An axis_t::padding mask has this many bits for the window's rows, and as many for its columns.
constexpr size_t max_masked_window = 32;

// Pixels whose windows overlap the same image edges are adjacent, so that a whole tile can skip the
// taps that fall on padding.
template <class T>
struct patches_t {
  matrix_t<T> matrix;
  axis_t pixels;  // the offsets of the matrix's rows in `out` and `grads_in`

  // Returns the matching pixels of `images`, which is `out` or `grads_in`.
  matrix_t<T> select_pixels(const tensor_t<T>& images) const {
    return {images.data(), pixels, {images.shape()[3], 1}};
  }
};

// Returns the patches of `layer.in` for `out_rows`.
template <class T>
patches_t<T> im2col(const conv_layer_t<T>& layer, range_t out_rows);

// As im2col(), for the left-hand side of a product only, transposed or not. If there are many
// pixels, the view indexes `layer.in` itself and omits the padding.
template <class T>
patches_t<T> im2col_in_place(const conv_layer_t<T>& layer, range_t out_rows);

// The operands of calc_grads for one phase: the input pixels whose padded coordinates have the same
// remainders modulo the stride, and which therefore meet the same taps.
template <class T>
struct phase_t {
  patches_t<T> patches;  // of grads_in, without padding; its `pixels` are those of grads_out
  matrix_t<T> weights;   // with a row per tap and filter, and a column per channel
};

// Returns the phase with the remainders `phase_y` and `phase_x`, within `in_rows`.
template <class T>
phase_t<T> list_phase(const conv_layer_t<T>& layer, range_t in_rows, size_t phase_y,
                      size_t phase_x);

// Returns the patches of zero-filled scratch images, restricted to `images` and `channels`.
template <class T>
patches_t<T> zeroed_patches(const conv_layer_t<T>& layer, range_t images, range_t channels);

// Copies the scratch images of zeroed_patches() to grads_out, without their padding.
template <class T>
void write_grads_out(conv_layer_t<T>& layer, const matrix_t<T>& patches, range_t images,
                     range_t channels);

// Returns the rows of the weights that correspond to the columns of zeroed_patches().
template <class T>
matrix_t<T> select_channel_weights(const conv_layer_t<T>& layer, range_t channels);

// The number of output rows to process per call of im2col().
template <class T>
size_t rows_per_chunk(const conv_layer_t<T>& layer, range_t rows) {
  return balanced_length(rows.size(), divide_up(conv_chunk_pixels, layer.out_width()));
}

template <class T>
size_t estimate_conv_cycles(const conv_layer_t<T>& layer) {
  return estimate_multiply_cycles<T>(layer.out.size() / layer.filters(), layer.fan_in(),
                                     layer.filters());
}

}  // namespace layerprof
