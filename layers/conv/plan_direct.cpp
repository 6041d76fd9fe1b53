// A cost model for direct convolution and im2col, in units of one vector FMA. The coefficients were
// measured on random shapes. They need only rank the two methods where their costs differ widely.

#include "layers/conv/direct.hpp"
#include "layers/conv/im2col.hpp"
#include "layers/simd/microkernel.hpp"

namespace layerprof {
namespace {

template <class T>
size_t estimate_im2col_cost(const conv_layer_t<T>& layer, function_t function, size_t lanes) {
  const window_t window = layer.window;
  const bool is_calc_grads = function == function_t::calc_grads;
  const size_t pixels = layer.out.size() / layer.filters();
  const size_t vectors = divide_up(is_calc_grads ? layer.fan_in() : layer.filters(), lanes);
  const size_t depth = is_calc_grads ? layer.filters() : layer.fan_in();
  size_t fmas =
      static_cast<size_t>(layer.valid_tap_fraction() * static_cast<double>(depth * vectors));
  if (vectors == 1) fmas += fmas / 2;  // a tile that is one vector wide is load-bound

  size_t per_pixel = 20 + fmas + 5 * vectors;
  // A tile that spans two window rows is accumulated in separate segments.
  const size_t run = window.size * layer.channels(), tile = tile_vectors * lanes;
  if (is_calc_grads && window.size > 1 && run % tile != 0)
    per_pixel += 9 * vectors * std::min(run, tile) / run;
  const size_t per_weight = function == function_t::activate ? 2 : 20;
  const size_t per_input = is_calc_grads ? 12 : 2;
  return pixels * per_pixel +
         (per_weight * layer.weights.size() + per_input * layer.in.size()) / lanes;
}

struct group_cost_t {
  size_t vectors;  // the size of the working set
  size_t cost;
};

template <class T>
group_cost_t estimate_group_cost(const conv_layer_t<T>& layer, function_t function,
                                 const bands_t& bands) {
  const window_t window = layer.window;
  const size_t halo = window.size - std::min(window.size, window.stride);
  size_t in_rows = bands.height * window.stride, out_rows = bands.height,
         computed_rows = bands.height;
  if (function != function_t::calc_grads) {
    in_rows += halo;
  } else if (bands.per_image == 1) {
    computed_rows = out_rows = layer.out_height();
  } else {
    out_rows += divide_up(halo, window.stride);
  }
  const size_t in = in_rows * (layer.in_width() + 2 * window.pad) * layer.channels();
  const size_t out_row = layer.out_width() * layer.filters(),
               pixels = computed_rows * layer.out_width();
  group_cost_t group{in + out_row,
                     200 + pixels * layer.weights.size() + 10 * (in + out_rows * out_row)};
  if (function == function_t::calc_grads) group.cost += 4 * pixels * layer.fan_in();
  if (function == function_t::fix_weights) {
    group.vectors = in + out_rows * out_row;
    group.cost += 4 * layer.weights.size() * divide_up(pixels, direct_tile_pixels);
  }
  return group;
}

}  // namespace

template <class T>
std::optional<bands_t> plan_direct(const conv_layer_t<T>& layer, function_t function) {
  const size_t lanes = microkernel<T>().lanes,
               threads = choose_team_size(estimate_conv_cycles(layer));
  // The weights are read in place, and their gradient needs one vector per weight.
  const bool is_fix_weights = function == function_t::fix_weights;
  if (layer.weights.bytes() * (is_fix_weights ? lanes : 1) >
      direct_weight_groups * cache_blocks.direct_group)
    return {};
  const size_t reduction_cost = is_fix_weights ? 10 * layer.weights.size() : 0;
  const size_t rows = function == function_t::calc_grads
                          ? divide_up(layer.in_height(), layer.window.stride)
                          : layer.out_height();

  std::optional<bands_t> best;
  // If windows overlap, im2col's calc_grads partitions only images and cache lines of channels.
  const bool overlaps =
      function == function_t::calc_grads && layer.window.size > layer.window.stride;
  const size_t parts =
      overlaps ? layer.batch() * divide_up(layer.channels(), line_elements<T>) : threads;
  size_t min_cost = estimate_im2col_cost(layer, function, lanes) / std::min(threads, parts);
  for (size_t height = 1; height <= rows; ++height) {
    const size_t per_image = divide_up(rows, height);
    const bands_t bands{height, per_image, divide_up(per_image * layer.batch(), lanes)};
    const group_cost_t group = estimate_group_cost(layer, function, bands);
    const size_t max_bytes =
        height == 1 ? direct_spill_groups * cache_blocks.direct_group : cache_blocks.direct_group;
    if (group.vectors * lanes * sizeof(T) > max_bytes) break;
    const size_t cost = divide_up(bands.groups, threads) * group.cost + reduction_cost;
    if (cost < min_cost) min_cost = cost, best = bands;
  }
  return best;
}

template std::optional<bands_t> plan_direct(const conv_layer_t<float>&, function_t);
template std::optional<bands_t> plan_direct(const conv_layer_t<double>&, function_t);

}  // namespace layerprof
