#pragma once

// The 36 planes of Winograd's algorithm: transforms of tiles and weights to and from the planes,
// and the matrix products within them.

#include <vector>

#include "layers/simd/matrix.hpp"
#include "layers/simd/microkernel.hpp"
#include "layers/simd/scratch.hpp"
#include "layers/simd/winograd_transforms.hpp"

namespace layerprof {

// The side length of an output tile.
constexpr size_t winograd_step(size_t window_size) {
  return winograd_points + 1 - window_size;
}

// The number of tiles that cover a batch of output images.
inline size_t count_tiles(const shape_t& images, size_t window_size) {
  const size_t step = winograd_step(window_size);
  return images[0] * divide_up(images[1], step) * divide_up(images[2], step);
}

// Returns the number of vectors or lines in the next panel. Four are split into two and two,
// because a tile that is one vector wide has more loads than multiplications.
constexpr size_t get_panel_width(size_t remaining) {
  return remaining == tile_vectors + 1 ? 2 : std::min(remaining, tile_vectors);
}

// Returns the next panel of `columns`, from `begin`.
template <class T>
range_t get_panel(range_t columns, size_t begin) {
  constexpr size_t line = line_elements<T>;
  return columns.tile(begin, get_panel_width(divide_up(columns.end - begin, line)) * line);
}

// One matrix per plane, `stride` elements apart.
template <class T>
struct planes_t {
  matrix_t<T> first;
  size_t stride;

  // Rows are padded to whole cache lines. Row and plane strides avoid cache set conflicts.
  static planes_t allocate(scratch_t<T>& memory, size_t rows, size_t columns) {
    size_t row_lines = divide_up(columns, line_elements<T>);
    if (row_lines % 8 == 0) ++row_lines;
    const size_t stride = (rows * row_lines | 1) * line_elements<T>;
    return {{memory.get(winograd_planes * stride), {rows, row_lines * line_elements<T>}, {columns}},
            stride};
  }

  planes_t transposed() const { return {first.transposed(), stride}; }
  planes_t slice_columns(range_t range) const { return {first.slice_columns(range), stride}; }

  // read() transforms a square of pixels into `row` of every plane, and write() is the inverse.
  void read(size_t row, size_t side, const T* const* pixels) const {
    winograd_transforms<T>().to_planes[side - 2](pixels, first.columns.count, first.at(row, 0),
                                                 stride);
  }
  void write(size_t row, size_t side, T* const* pixels, const T* bias = nullptr) const {
    winograd_transforms<T>().from_planes[side - 2](first.at(row, 0), stride, first.columns.count,
                                                   bias, pixels);
  }
};

// The squares of `images` that correspond to the tiles of an output of shape `tiled`.
template <class T>
struct squares_t {
  const tensor_t<T>& images;
  const shape_t& tiled;
  size_t step, side, pad;

  // Calls visit(row, pixels) for each tile. Pixels outside the image point to `outside`.
  template <class Visit>
  void for_each(range_t tiles, size_t channel, T* outside, const Visit& visit) const {
    const size_t tiles_x = divide_up(tiled[2], step), tiles_y = divide_up(tiled[1], step);
    const size_t height = images.shape()[1], width = images.shape()[2], depth = images.shape()[3];
    std::array<T*, winograd_planes> pixels{};
    for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
      T* const image = images.row(tile / tiles_x / tiles_y) + channel;
      // Negative coordinates wrap around.
      const size_t top = tile / tiles_x % tiles_y * step - pad, left = tile % tiles_x * step - pad;
      T** pixel = pixels.data();
      for (size_t y = top; y != top + side; ++y) {
        const size_t inside = y < height ? width : 0;
        for (size_t x = left; x != left + side; ++x)
          *pixel++ = x < inside ? image + (y * width + x) * depth : outside;
      }
      visit(tile - tiles.begin, pixels.data());
    }
  }

  // Transforms `tiles` and `channels` into planes that have one row per tile.
  planes_t<T> read(range_t tiles, range_t channels, scratch_t<T>& memory) const {
    const auto planes = planes_t<T>::allocate(memory, tiles.size(), channels.size());
    std::vector<T> zeros(channels.size());
    for_each(tiles, channels.begin, zeros.data(),
             [&](size_t row, T* const* pixels) { planes.read(row, side, pixels); });
    return planes;
  }

  void write(range_t tiles, range_t channels, const planes_t<T>& planes, const T* bias) const {
    std::vector<T> discarded(channels.size());
    for_each(tiles, channels.begin, discarded.data(),
             [&](size_t row, T* const* pixels) { planes.write(row, side, pixels, bias); });
  }
};

// Consecutive cache lines, whose addresses are listed only as they are needed.
template <class T>
struct line_range_t {
  const T* data;
  size_t count;
  std::vector<const T*> addresses{};

  size_t size() const { return count; }
};

// Removes up to `count` lines from the front of `lines`, and returns them.
template <class T>
std::span<const T* const> take_lines(line_range_t<T>& lines, size_t count) {
  lines.addresses.resize(std::min(count, lines.count));
  const T* const data = lines.data;
  for (size_t i = 0; i < lines.addresses.size(); ++i)
    lines.addresses[i] = data + i * line_elements<T>;
  lines.data += lines.addresses.size() * line_elements<T>;
  lines.count -= lines.addresses.size();
  return lines.addresses;
}

template <class T>
std::span<const T* const> take_lines(std::span<const T*>& lines, size_t count) {
  const auto taken = lines.first(std::min(count, lines.size()));
  lines = lines.subspan(taken.size());
  return taken;
}

// c = a x b in every plane, or c += a x b if `adds`. The planes already have the microkernel's
// layout, so unlike multiply() this does no packing. It operates on whole vectors, whose unused
// lanes fall in the row padding. It prefetches `prefetch_lines` during the computation, which is a
// span or a line_range_t.
template <class T, class Lines>
void multiply_planes(const planes_t<T>& a, const planes_t<T>& b, const planes_t<T>& c, bool adds,
                     Lines prefetch_lines) {
  const microkernel_t<T>& kernel = microkernel<T>();
  const size_t rows = a.first.rows.count, columns = b.first.columns.count, lanes = kernel.lanes;
  const size_t depth = b.first.rows.count;
  const terms_t terms{a.first.columns.stride, b.first.rows.stride, {{0, 0, depth}}, depth};
  size_t a_rows[max_tile_rows], c_rows[max_tile_rows];
  for (size_t r = 0; r < max_tile_rows; ++r)
    a_rows[r] = r * a.first.rows.stride, c_rows[r] = r * c.first.rows.stride;

  const size_t vectors = divide_up(columns, lanes),
               height = balanced_length(rows, kernel.tile_rows);
  const size_t calls = winograd_planes * divide_up(rows, height) * divide_up(vectors, tile_vectors);
  const size_t lines = divide_up(prefetch_lines.size(), calls);
  tile_t<T> tile{&terms, {nullptr, a_rows}, nullptr, {}, {nullptr, c_rows}, {nullptr, c_rows}, {}};
  tile.b_vector_offsets = tile.c_vector_offsets = {0, lanes, 2 * lanes};
  for (size_t plane = 0; plane < winograd_planes; ++plane) {
    for (size_t m = 0; m < rows; m += height) {
      const auto& by_width = kernel.broadcast[std::min(height, rows - m) - 1];
      tile.a.data = a.first.data + plane * a.stride + m * a.first.rows.stride;
      tile.b = b.first.data + plane * b.stride;
      tile.c.data = c.first.data + plane * c.stride + m * c.first.rows.stride;
      for (size_t remaining = vectors, width = 0; remaining > 0; remaining -= width) {
        width = get_panel_width(remaining);
        if (adds) tile.addend.data = tile.c.data;
        tile.prefetch_lines = take_lines(prefetch_lines, lines);
        by_width[width - 1](tile);
        tile.b += width * lanes;
        tile.c.data += width * lanes;
      }
    }
  }
}

}  // namespace layerprof
