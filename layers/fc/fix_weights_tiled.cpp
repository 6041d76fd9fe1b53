// Parallel over tiles of `tile_n` outputs by `tile_i` inputs. A tile's slice of the inputs stays
// cached while its rows of weights are streamed.

#include "layers/fc/loops.hpp"

namespace layerprof {
namespace {

template <class T>
void fix_weights(fc_layer_t<T>& layer) {
  const size_t tile_n = layer.params.positive("tile_n", 64),
               tile_i = layer.params.positive("tile_i", 512);
  const range_t outputs = all(layer.outputs()), inputs = all(layer.inputs());
  layer.set_act_grad();
  layer.fix_biases(layer.act_grad, all(layer.outputs()));
#pragma omp parallel for collapse(2)
  for (size_t n = 0; n < divide_up(outputs.end, tile_n); ++n) {
    for (size_t i = 0; i < divide_up(inputs.end, tile_i); ++i) {
      fix_weights_block(layer, outputs.tile(n * tile_n, tile_n), inputs.tile(i * tile_i, tile_i));
    }
  }
}

const bool added = add_variant<fc_layer_t>(function_t::fix_weights, "tiled",
                                           [](auto& layer) { fix_weights(layer); },
                                           {.params = {"tile_n", "tile_i"}});

}  // namespace
}  // namespace layerprof
