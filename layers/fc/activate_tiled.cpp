// Parallel over tiles of `tile_n` outputs by `tile_b` samples. A tile's rows of weights and inputs
// are reused from the cache if they fit in it together.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(fc_layer_t<T>& layer) {
  const size_t tile_n = layer.params.positive("tile_n", 4),
               tile_b = layer.params.positive("tile_b", 4);
  const range_t outputs = all(layer.outputs()), samples = all(layer.batch());
#pragma omp parallel for collapse(2)
  for (size_t n = 0; n < divide_up(outputs.end, tile_n); ++n) {
    for (size_t b = 0; b < divide_up(samples.end, tile_b); ++b) {
      activate_block(layer, samples.tile(b * tile_b, tile_b), outputs.tile(n * tile_n, tile_n));
    }
  }
}

const bool added =
    add_variant<fc_layer_t>(function_t::activate, "tiled", [](auto& layer) { activate(layer); },
                            {.params = {"tile_n", "tile_b"}});

}  // namespace
}  // namespace layerprof
