#include "layers/conv/im2col.hpp"

#include <numeric>

#include "layers/simd/scratch.hpp"

namespace layerprof {
namespace {

// Returns the mask of `taps`. Taps beyond max_masked_window have no bit, so they are never skipped.
size_t get_tap_mask(range_t taps) {
  const auto mask_below = [](size_t tap) {
    return (size_t{1} << std::min(tap, max_masked_window)) - 1;
  };
  return mask_below(taps.end) - mask_below(taps.begin);
}

// A row or a column of the output.
struct output_line_t {
  size_t padding_mask;  // the taps that fall on padding
  size_t corner;        // its term of a window's offset in the padded images
  size_t pixel;         // its term of a pixel's offset in the output
};

// Sorts `lines` by padding mask, and returns the ranges that have equal masks.
std::vector<range_t> group_lines(std::vector<output_line_t>& lines) {
  std::ranges::stable_sort(lines, {}, &output_line_t::padding_mask);
  std::vector<range_t> groups;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i == 0 || lines[i].padding_mask != lines[i - 1].padding_mask) groups.push_back({i, i});
    ++groups.back().end;
  }
  return groups;
}

struct pixel_axes_t {
  axis_t corners, pixels;
};

// Returns the offset tables of the pixels in `rows` x `columns`. The order covers
// `interleaved_rows` rows before it advances to the next column.
pixel_axes_t list_pixels(std::vector<output_line_t> rows, std::vector<output_line_t> columns,
                         size_t interleaved_rows) {
  const size_t count = rows.size() * columns.size();
  thread_local scratch_t<size_t> tables;
  size_t* const corners = tables.get(3 * count);
  size_t* const padding = corners + count;
  size_t* const pixels = padding + count;
  size_t i = 0;
  const std::vector<range_t> column_groups = group_lines(columns);
  for (const range_t row_group : group_lines(rows)) {
    for (const range_t column_group : column_groups) {
      std::fill_n(padding + i, row_group.size() * column_group.size(),
                  rows[row_group.begin].padding_mask | columns[column_group.begin].padding_mask
                                                           << max_masked_window);
      for (size_t top = row_group.begin; top < row_group.end; top += interleaved_rows) {
        const size_t height = row_group.tile(top, interleaved_rows).size();
        for (size_t y = 0; y < height; ++y) {
          const output_line_t row = rows[top + y];
          for (size_t x = column_group.begin, to = i + y; x < column_group.end; ++x, to += height) {
            corners[to] = row.corner + columns[x].corner;
            pixels[to] = row.pixel + columns[x].pixel;
          }
        }
        i += height * column_group.size();
      }
    }
  }
  return {{.count = count, .table = corners, .padding = padding},
          {.count = count, .table = pixels}};
}

axis_t list_taps(size_t size, size_t channels, size_t row_size) {
  const size_t run = size * channels, count = size * run;
  thread_local scratch_t<size_t> tables;
  size_t* const offsets = tables.get(2 * count);
  size_t* const padding = offsets + count;
  for (size_t ky = 0; ky < size; ++ky) {
    std::iota(offsets + ky * run, offsets + (ky + 1) * run, ky * row_size);
    for (size_t kx = 0; kx < size; ++kx) {
      std::fill_n(padding + ky * run + kx * channels, channels,
                  get_tap_mask(only(ky)) | get_tap_mask(only(kx)) << max_masked_window);
    }
  }
  return {.count = count, .table = offsets, .run = run, .padding = padding};
}

// The padded images of a batch, stacked into one tall image.
template <class T>
struct image_stack_t {
  const conv_layer_t<T>& layer;
  size_t channels;
  size_t stored_pad = layer.window.pad;
  size_t image_height = layer.in_height() + 2 * stored_pad;
  size_t row_size = (layer.in_width() + 2 * stored_pad) * channels;

  // The row of the stack at which the windows of `out_row` start.
  size_t get_top_row(size_t out_row) const {
    return out_row / layer.out_height() * image_height +
           out_row % layer.out_height() * layer.window.stride;
  }

  // Returns the patches of `out_rows`. The top row of the first window is at data[origin].
  patches_t<T> patches(T* data, range_t out_rows, size_t interleaved_rows,
                       size_t origin = 0) const {
    const window_t window = layer.window;
    const auto padding_mask = [&](size_t at, size_t in_extent) {
      return get_tap_mask(all(window.size)) - get_tap_mask(window.taps(at, in_extent));
    };
    std::vector<output_line_t> rows(out_rows.size()), columns(layer.out_width());
    for (size_t row = out_rows.begin; row < out_rows.end; ++row) {
      rows[row - out_rows.begin] = {
          padding_mask(row % layer.out_height(), layer.in_height()),
          origin + (get_top_row(row) - get_top_row(out_rows.begin)) * row_size,
          row * layer.out_width() * layer.filters()};
    }
    for (size_t x = 0; x < columns.size(); ++x) {
      columns[x] = {padding_mask(x, layer.in_width()), x * window.stride * channels,
                    x * layer.filters()};
    }
    const auto [corners, pixels] =
        list_pixels(std::move(rows), std::move(columns), interleaved_rows);
    return {{data, corners, list_taps(window.size, channels, row_size)}, pixels};
  }

  T* get_scratch(size_t rows) const {
    thread_local scratch_t<T> memory;
    return memory.get(rows * row_size);
  }
};

}  // namespace

template <class T>
patches_t<T> im2col(const conv_layer_t<T>& layer, range_t out_rows) {
  const image_stack_t<T> stack{layer, layer.channels()};
  const range_t rows{stack.get_top_row(out_rows.begin),
                     stack.get_top_row(out_rows.end - 1) + layer.window.size};
  if (layer.window.pad == 0)
    return stack.patches(layer.in.data() + rows.begin * stack.row_size, out_rows, 1);

  T* const padded = stack.get_scratch(rows.size());
  const size_t margin = layer.window.pad * layer.channels(), inside = stack.row_size - 2 * margin;
  T* filled = padded;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const size_t y = row % stack.image_height - layer.window.pad;  // wraps around above the image
    if (y >= layer.in_height()) continue;
    T* to = padded + (row - rows.begin) * stack.row_size + margin;
    std::fill(filled, to, 0);
    filled = std::copy_n(&layer.in(row / stack.image_height, y, 0, 0), inside, to);
  }
  std::fill(filled, padded + rows.size() * stack.row_size, 0);
  return stack.patches(padded, out_rows, 1);
}

template <class T>
patches_t<T> im2col_in_place(const conv_layer_t<T>& layer, range_t out_rows) {
  if (out_rows.size() * layer.out_width() < conv_in_place_pixels || layer.window.pad == 0 ||
      layer.window.size > max_masked_window)
    return im2col(layer, out_rows);
  const image_stack_t<T> stack{layer, layer.channels(), 0};
  // The first window may start before the tensor, so the offset may wrap around.
  const size_t origin = (stack.get_top_row(out_rows.begin) - layer.window.pad) * stack.row_size -
                        layer.window.pad * layer.channels();
  patches_t<T> patches = stack.patches(layer.in.data(), out_rows, 1, origin);
  patches.matrix.rows.omits_padding = patches.matrix.columns.omits_padding = true;
  return patches;
}

template <class T>
phase_t<T> list_phase(const conv_layer_t<T>& layer, range_t in_rows, size_t phase_y,
                      size_t phase_x) {
  const size_t size = layer.window.size, stride = layer.window.stride, pad = layer.window.pad;
  const size_t channels = layer.channels(), filters = layer.filters();
  const size_t row_size = layer.out_width() * filters;
  // The i-th tap of a phase reads the output coordinate `last` - i, if that exists.
  const auto get_padding_mask = [](size_t last, size_t out_extent) {
    return get_tap_mask(all(max_masked_window)) -
           get_tap_mask({last + 1 - std::min(last + 1, out_extent), last + 1});
  };
  const size_t taps_y = divide_up(size - phase_y, stride),
               taps_x = divide_up(size - phase_x, stride);
  std::vector<output_line_t> rows, columns;
  for (size_t row = in_rows.begin; row < in_rows.end; ++row) {
    const size_t y = row % layer.in_height() + pad, image = row / layer.in_height();
    if (y % stride != phase_y) continue;
    rows.push_back({get_padding_mask(y / stride, layer.out_height()) & get_tap_mask(all(taps_y)),
                    (image * layer.out_height() + y / stride) * row_size,
                    row * layer.in_width() * channels});
  }
  for (size_t x = pad; x < layer.in_width() + pad; ++x) {
    if (x % stride != phase_x) continue;
    columns.push_back({get_padding_mask(x / stride, layer.out_width()) & get_tap_mask(all(taps_x)),
                       x / stride * filters, (x - pad) * channels});
  }
  auto [corners, pixels] = list_pixels(std::move(rows), std::move(columns), 1);
  corners.omits_padding = true;

  const size_t count = taps_y * taps_x * filters;
  thread_local scratch_t<size_t> tables;
  size_t* const offsets = tables.get(3 * count);
  size_t* const padding = offsets + count;
  size_t* const weight_rows = padding + count;
  for (size_t k = 0; k < count; k += filters) {
    const size_t i = k / filters / taps_x, j = k / filters % taps_x;
    const size_t tap = (phase_y + i * stride) * size + phase_x + j * stride;
    std::iota(offsets + k, offsets + k + filters, 0 - i * row_size - j * filters);
    std::fill_n(padding + k, filters,
                get_tap_mask(only(i)) | get_tap_mask(only(j)) << max_masked_window);
    std::iota(weight_rows + k, weight_rows + k + filters, tap * channels * filters);
  }
  const axis_t taps{.count = count, .table = offsets, .run = filters, .padding = padding};
  return {{{layer.grads_in.data(), corners, taps}, pixels},
          {layer.weights.data(),
           {.count = count, .table = weight_rows, .run = filters},
           {channels, filters}}};
}

template <class T>
patches_t<T> zeroed_patches(const conv_layer_t<T>& layer, range_t images, range_t channels) {
  const image_stack_t<T> stack{layer, channels.size()};
  const size_t rows = images.size() * stack.image_height;
  T* const padded = stack.get_scratch(rows);
  std::fill_n(padded, rows * stack.row_size, 0);
  const size_t height = layer.out_height();
  return stack.patches(padded, {images.begin * height, images.end * height}, conv_interleaved_rows);
}

template <class T>
void write_grads_out(conv_layer_t<T>& layer, const matrix_t<T>& patches, range_t images,
                     range_t channels) {
  const image_stack_t<T> stack{layer, channels.size()};
  const size_t pad = layer.window.pad;
  // If all channels are selected, a row is one contiguous segment.
  const size_t segment_count = channels.size() == layer.channels() ? 1 : layer.in_width();
  const size_t length = layer.in_width() * channels.size() / segment_count;
  for (size_t b = 0; b < images.size(); ++b) {
    for (size_t y = 0; y < layer.in_height(); ++y) {
      const T* from = patches.data + (b * stack.image_height + pad + y) * stack.row_size +
                      pad * channels.size();
      for (size_t x = 0; x < segment_count; ++x) {
        std::copy_n(from + x * length, length,
                    &layer.grads_out(images.begin + b, y, x, channels.begin));
      }
    }
  }
}

template <class T>
matrix_t<T> select_channel_weights(const conv_layer_t<T>& layer, range_t channels) {
  const size_t taps = layer.window.size * layer.window.size, filters = layer.filters();
  thread_local scratch_t<size_t> table;
  size_t* const rows = table.get(taps * channels.size());
  for (size_t tap = 0; tap < taps; ++tap) {
    const size_t first = tap * layer.channels() + channels.begin;
    for (size_t z = 0; z < channels.size(); ++z)
      rows[tap * channels.size() + z] = (first + z) * filters;
  }
  return {layer.weights.data(), {.count = taps * channels.size(), .table = rows}, {filters, 1}};
}

template patches_t<float> im2col(const conv_layer_t<float>&, range_t);
template patches_t<double> im2col(const conv_layer_t<double>&, range_t);
template patches_t<float> im2col_in_place(const conv_layer_t<float>&, range_t);
template patches_t<double> im2col_in_place(const conv_layer_t<double>&, range_t);
template phase_t<float> list_phase(const conv_layer_t<float>&, range_t, size_t, size_t);
template phase_t<double> list_phase(const conv_layer_t<double>&, range_t, size_t, size_t);
template patches_t<float> zeroed_patches(const conv_layer_t<float>&, range_t, range_t);
template patches_t<double> zeroed_patches(const conv_layer_t<double>&, range_t, range_t);
template void write_grads_out(conv_layer_t<float>&, const matrix_t<float>&, range_t, range_t);
template void write_grads_out(conv_layer_t<double>&, const matrix_t<double>&, range_t, range_t);
template matrix_t<float> select_channel_weights(const conv_layer_t<float>&, range_t);
template matrix_t<double> select_channel_weights(const conv_layer_t<double>&, range_t);

}  // namespace layerprof
