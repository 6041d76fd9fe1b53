// Parallel over tiles of `tile_n` filters by `tile_y` rows. If `tile_n` is small enough, a tile's
// weights stay cached from one pixel to the next.

#include "layers/conv/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(conv_layer_t<T>& layer) {
  const size_t tile_n = layer.params.positive("tile_n", 32),
               tile_y = layer.params.positive("tile_y", 4);
  const range_t filters = all(layer.filters()), rows = all(layer.out_height());
#pragma omp parallel for collapse(2)
  for (size_t n = 0; n < divide_up(filters.end, tile_n); ++n) {
    for (size_t y = 0; y < divide_up(rows.end, tile_y); ++y) {
      activate_block(layer, all(layer.batch()), rows.tile(y * tile_y, tile_y),
                     filters.tile(n * tile_n, tile_n));
    }
  }
}

const bool added =
    add_variant<conv_layer_t>(function_t::activate, "tiled", [](auto& layer) { activate(layer); },
                              {.params = {"tile_n", "tile_y"}});

}  // namespace
}  // namespace layerprof
