// Threads partition the rows of grads_out, so overlapping windows need no lock. With many channels,
// each pixel gathers from the windows that cover it, vectorized. With few, each gradient is
// scattered to the maximum of its window.

#include <vector>

#include "layers/pool/pool_layer.hpp"
#include "layers/pool/pooling.hpp"
#include "layers/simd/microkernel.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

// Processes `rows` of image `b`. `taps` holds each tap's offset from the window's origin.
template <class T>
void scatter_grads(pool_layer_t<T>& layer, size_t b, range_t rows,
                   const std::vector<size_t>& taps) {
  const window_t window = layer.window;
  const size_t channels = layer.channels(), row_size = layer.in_width() * channels;
  const size_t size = rows.size() * row_size, out_row_size = layer.out_width() * channels;
  T* const sums = &layer.grads_out(b, rows.begin, 0, 0);
  std::fill_n(sums, size, 0);
  const size_t end = window.covering(rows.end - 1, layer.out_height()).end;
  for (size_t y = window.covering(rows.begin, layer.out_height()).begin; y < end; ++y) {
    const T* const grads = &layer.grads_in(b, y, 0, 0);
    const T* const winners = &layer.winners(b, y, 0, 0);
    // A negative offset from `sums` wraps around.
    size_t corner = (window.source(y, 0) - rows.begin) * row_size - window.pad * channels;
    for (size_t k = 0; k < out_row_size; k += channels, corner += window.stride * channels) {
      for (size_t z = 0; z < channels; ++z) {
        const size_t offset = corner + z + taps[static_cast<int>(winners[k + z])];
        if (offset < size) sums[offset] += grads[k + z];
      }
    }
  }
}

template <class T>
void scatter_grads(pool_layer_t<T>& layer, range_t rows) {
  const size_t size = layer.window.size, height = layer.in_height();
  std::vector<size_t> taps(layer.area());
  for (size_t tap = 0; tap < taps.size(); ++tap)
    taps[tap] = (tap / size * layer.in_width() + tap % size) * layer.channels();
  for (size_t row = rows.begin; row < rows.end;) {
    const size_t top = row % height, count = rows.tile(row, height - top).size();
    scatter_grads(layer, row / height, {top, top + count}, taps);
    row += count;
  }
}

template <class T>
void calc_grads(pool_layer_t<T>& layer) {
  // The estimated cycles per window of each method. Gathering processes two vectors at a time.
  const size_t scatter_cycles = 3 * layer.channels();
  const size_t gather_cycles =
      5 * layer.area() * divide_up(layer.channels(), 2 * microkernel<T>().lanes);
  parallel(estimate_move_cycles<T>(4 * layer.area() * layer.out.size()), [&](member_t member) {
    const range_t rows = member.part(layer.batch() * layer.in_height());
    if (!layer.is_average && scatter_cycles < gather_cycles) return scatter_grads(layer, rows);
    unpool_rows(layer, rows);
  });
}

const bool added = add_variant<pool_layer_t>(
    function_t::calc_grads, "tuned", [](auto& layer) { calc_grads(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
