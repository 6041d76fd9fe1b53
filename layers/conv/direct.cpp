#include "layers/conv/direct.hpp"

#include <vector>

#include "layers/simd/microkernel.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/transpose.hpp"

namespace layerprof {
namespace {

// A buffer for one tensor's rows in a group of bands: an image whose elements are vectors, with one
// band in each lane.
template <class T>
class interleaved_t {
 public:
  const size_t lanes = microkernel<T>().lanes;
  const size_t pixel_size, row_size;

  // Bands start `step` rows apart in `images`. The buffer holds `height` rows, each with `pad` zero
  // pixels at both ends.
  interleaved_t(const tensor_t<T>& images, size_t per_image, size_t step, size_t height, size_t pad,
                scratch_t<T>& memory)
      : pixel_size(images.shape()[3] * lanes),
        row_size((images.shape()[2] + 2 * pad) * pixel_size),
        images_(images),
        per_image_(per_image),
        step_(step),
        margin_(pad * pixel_size),
        image_row_size_(images.shape()[2] * images.shape()[3]),
        data_(memory.get(height * row_size + image_row_size_)),
        dummy_row_(row(height)) {
    std::fill_n(dummy_row_, image_row_size_, 0);
    for (size_t r = 0; r < height; ++r) {
      std::fill_n(row(r), margin_, 0);
      std::fill_n(row(r + 1) - margin_, margin_, 0);
    }
  }

  T* row(size_t r) const { return data_ + r * row_size; }

  void select_group(size_t group) {
    size_t image = group * lanes / per_image_, band = group * lanes % per_image_;
    for (size_t lane = 0; lane < lanes; ++lane) {
      bands_[lane] = {image, band * step_};
      if (++band == per_image_) band = 0, ++image;
    }
  }

  // Loads buffer row `r` from the row at offset `y` from the top of each band. A negative `y` is
  // represented by unsigned wraparound. Lanes outside their image are set to zero.
  void read(size_t y, size_t r) const {
    interleave(find_rows(y).data(), image_row_size_, row(r) + margin_, lanes);
  }

  // The inverse of read(). An object must not do both, because out-of-image lanes share dummy_row_.
  void write(size_t r, size_t y) const {
    deinterleave(row(r) + margin_, image_row_size_, find_rows(y).data());
  }

  bool has_row(size_t y) const {
    return std::ranges::count(find_rows(y), dummy_row_) < static_cast<std::ptrdiff_t>(lanes);
  }

 private:
  struct band_t {
    size_t image, top;
  };

  std::array<T*, line_elements<T>> find_rows(size_t y) const {
    std::array<T*, line_elements<T>> rows{};
    for (size_t lane = 0; lane < lanes; ++lane) {
      const auto [image, top] = bands_[lane];
      const bool is_inside = image < images_.shape()[0] && top + y < images_.shape()[1];
      rows[lane] = is_inside ? images_.row(image) + (top + y) * image_row_size_ : dummy_row_;
    }
    return rows;
  }

  const tensor_t<T>& images_;
  size_t per_image_, step_, margin_, image_row_size_;
  T *data_, *dummy_row_;
  std::array<band_t, line_elements<T>> bands_{};
};

template <class T>
struct thread_scratch_t {
  scratch_t<T> in, out, sums;
};

template <class T>
thread_scratch_t<T>& get_thread_scratch() {
  thread_local thread_scratch_t<T> memory;
  return memory;
}

size_t count_input_rows(const window_t& window, size_t out_rows) {
  return (out_rows - 1) * window.stride + window.size;
}

template <class T>
interleaved_t<T> make_input_buffer(const conv_layer_t<T>& layer, const bands_t& bands) {
  const window_t window = layer.window;
  return {layer.in,
          bands.per_image,
          bands.height * window.stride,
          count_input_rows(window, bands.height),
          window.pad,
          get_thread_scratch<T>().in};
}

std::vector<size_t> make_strided_offsets(size_t count, size_t step) {
  std::vector<size_t> offsets(count);
  for (size_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

vector_offsets_t make_vector_offsets(size_t step) {
  return {0, step, 2 * step};
}

// Returns, for each row of the weights, the offset of its input from the window's origin.
template <class T>
std::vector<size_t> list_taps(const conv_layer_t<T>& layer, const interleaved_t<T>& in) {
  const size_t run = layer.window.size * layer.channels();
  std::vector<size_t> taps = make_strided_offsets(run, in.lanes);
  taps.resize(layer.fan_in());
  for (size_t k = run; k < taps.size(); ++k) taps[k] = taps[k - run] + in.row_size;
  return taps;
}

// Runs the microkernel along a row of `width` pixels, for `rows` rows of a, addend and c. `tile`
// describes the first tile, with one pixel per vector. The addend advances only if it aliases c.
template <class T>
void multiply_row(tile_t<T> tile, size_t rows, size_t width) {
  const microkernel_t<T>& kernel = microkernel<T>();
  const size_t height = balanced_length(rows, kernel.tile_rows);
  const size_t *const a_rows = tile.a.offsets, *const c_rows = tile.c.offsets;
  const bool adds_to_c = tile.addend.data == tile.c.data;
  for (size_t remaining = width, pixels = 0; remaining > 0; remaining -= pixels) {
    pixels = remaining == 4 ? 2 : std::min(remaining, tile_vectors);
    for (size_t m = 0; m < rows; m += height) {
      tile.a.offsets = a_rows + m;
      tile.addend.offsets = tile.c.offsets = c_rows + m;
      kernel.broadcast[std::min(height, rows - m) - 1][pixels - 1](tile);
    }
    tile.b += pixels * tile.b_vector_offsets[1];
    tile.c.data += pixels * tile.c_vector_offsets[1];
    if (adds_to_c) tile.addend.data = tile.c.data;
  }
}

}  // namespace

template <class T>
void activate_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups) {
  const window_t window = layer.window;
  const size_t filters = layer.filters();
  interleaved_t<T> in = make_input_buffer(layer, bands);
  interleaved_t<T> out(layer.out, bands.per_image, bands.height, 1, 0, get_thread_scratch<T>().out);

  terms_t terms{filters, in.lanes};
  for (const size_t tap : list_taps(layer, in)) terms.add({terms.count * filters, tap, 1});
  const auto weight_rows = make_strided_offsets(filters, 1),
             out_rows = make_strided_offsets(filters, out.lanes);
  T* const biases = get_thread_scratch<T>().sums.get(tile_vectors * out.pixel_size);
  for (const size_t pixel : make_vector_offsets(out.pixel_size)) {
    for (size_t n = 0; n < filters; ++n)
      std::fill_n(biases + pixel + out_rows[n], out.lanes, layer.bias(n));
  }

  for (size_t group = groups.begin; group < groups.end; ++group) {
    in.select_group(group);
    out.select_group(group);
    for (size_t y = 0, read = 0; y < bands.height; ++y) {
      for (read = std::max(read, y * window.stride); read < count_input_rows(window, y + 1); ++read)
        in.read(read - window.pad, read);
      multiply_row<T>({.terms = &terms,
                       .a = {layer.weights.data(), weight_rows.data()},
                       .b = in.row(y * window.stride),
                       .b_vector_offsets = make_vector_offsets(window.stride * in.pixel_size),
                       .addend = {biases, out_rows.data()},
                       .c = {out.row(0), out_rows.data()},
                       .c_vector_offsets = make_vector_offsets(out.pixel_size)},
                      filters, layer.out_width());
      out.write(0, y);
    }
  }
}

// A band owns rows of grads_out, and accumulates from every output row whose window covers them.
template <class T>
void calc_grads_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups) {
  const window_t window = layer.window;
  const size_t filters = layer.filters(), run = window.size * layer.channels();
  const size_t height = bands.height * window.stride;
  interleaved_t<T> sums(layer.grads_out, bands.per_image, height, height, window.pad,
                        get_thread_scratch<T>().in);
  interleaved_t<T> grads(layer.grads_in, bands.per_image, bands.height, 1, 0,
                         get_thread_scratch<T>().out);

  const terms_t terms{1, grads.lanes, {{0, 0, filters}}, filters};
  const auto weight_rows = make_strided_offsets(layer.fan_in(), filters),
             taps = list_taps(layer, sums);
  // Window indices start `halo_rows` output rows before the band's first row.
  const size_t halo_rows = divide_up(window.size, window.stride);
  const window_t shifted{window.size, window.stride, window.pad + halo_rows * window.stride};

  for (size_t group = groups.begin; group < groups.end; ++group) {
    sums.select_group(group);
    grads.select_group(group);
    std::fill(sums.row(0), sums.row(height), 0);
    for (size_t y = 0; y * window.stride < shifted.pad + height; ++y) {
      const range_t taps_y = shifted.taps(y, height);
      if (taps_y.empty() || !grads.has_row(y - halo_rows)) continue;
      grads.read(y - halo_rows, 0);
      T* const top = sums.row(shifted.source(y, taps_y.begin));
      multiply_row<T>({.terms = &terms,
                       .a = {layer.weights.data(), weight_rows.data() + taps_y.begin * run},
                       .b = grads.row(0),
                       .b_vector_offsets = make_vector_offsets(grads.pixel_size),
                       .addend = {top, taps.data()},
                       .c = {top, taps.data()},
                       .c_vector_offsets = make_vector_offsets(window.stride * sums.pixel_size)},
                      taps_y.size() * run, layer.out_width());
    }
    for (size_t y = 0; y < height; ++y) sums.write(y, y);
  }
}

// Each lane accumulates a partial gradient, and the lanes are summed at the end.
template <class T>
void sum_gradient_direct(conv_layer_t<T>& layer, const bands_t& bands, range_t groups,
                         T* gradient) {
  const microkernel_t<T>& kernel = microkernel<T>();
  const window_t window = layer.window;
  const size_t filters = layer.filters(), width = layer.out_width();
  interleaved_t<T> in = make_input_buffer(layer, bands);
  interleaved_t<T> grads(layer.grads_in, bands.per_image, bands.height, bands.height, 0,
                         get_thread_scratch<T>().out);

  const size_t depth = balanced_length(bands.height * width, direct_tile_pixels);
  std::vector<terms_t> pixel_blocks(divide_up(bands.height * width, depth),
                                    {grads.pixel_size, in.pixel_size * window.stride});
  for (size_t y = 0; y < bands.height; ++y) {
    for (size_t x = 0; x < width; ++x) {
      pixel_blocks[(y * width + x) / depth].add(
          {y * grads.row_size + x * grads.pixel_size,
           (y * in.row_size + x * in.pixel_size) * window.stride, 1});
    }
  }
  std::vector<size_t> taps = list_taps(layer, in);
  taps.resize(round_up(taps.size(), tile_vectors));  // the extra sums are discarded
  const std::vector<size_t> filter_rows = make_strided_offsets(filters, grads.lanes);
  T* const sums = get_thread_scratch<T>().sums.get(taps.size() * grads.pixel_size);
  std::fill_n(sums, taps.size() * grads.pixel_size, 0);

  const size_t height = balanced_length(filters, kernel.tile_rows);
  tile_t<T> tile{.terms = {},
                 .a = {grads.row(0), nullptr},
                 .b = in.row(0),
                 .b_vector_offsets = {},
                 .addend = {},
                 .c = {},
                 .c_vector_offsets = make_vector_offsets(grads.pixel_size)};
  for (size_t group = groups.begin; group < groups.end; ++group) {
    in.select_group(group);
    grads.select_group(group);
    for (size_t y = 0; y < count_input_rows(window, bands.height); ++y) {
      if (y % window.stride < window.size) in.read(y - window.pad, y);
    }
    for (size_t y = 0; y < bands.height; ++y) grads.read(y, y);
    for (const terms_t& pixels : pixel_blocks) {
      tile.terms = &pixels;
      for (size_t n = 0; n < filters; n += height) {
        tile.a.offsets = tile.addend.offsets = tile.c.offsets = &filter_rows[n];
        for (size_t k = 0; k < taps.size(); k += tile_vectors) {
          std::copy_n(&taps[k], tile_vectors, tile.b_vector_offsets.begin());
          tile.addend.data = tile.c.data = sums + k * grads.pixel_size;
          kernel.lanewise[std::min(height, filters - n) - 1](tile);
        }
      }
    }
  }
  sum_lanes(sums, layer.weights.size(), gradient);
}

template void activate_direct(conv_layer_t<float>&, const bands_t&, range_t);
template void activate_direct(conv_layer_t<double>&, const bands_t&, range_t);
template void calc_grads_direct(conv_layer_t<float>&, const bands_t&, range_t);
template void calc_grads_direct(conv_layer_t<double>&, const bands_t&, range_t);
template void sum_gradient_direct(conv_layer_t<float>&, const bands_t&, range_t, float*);
template void sum_gradient_direct(conv_layer_t<double>&, const bands_t&, range_t, double*);

}  // namespace layerprof
