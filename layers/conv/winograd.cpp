// Winograd's algorithm: up to 4 times fewer multiplications, with several times the data volume.
// Threads partition the tiles or the filters, and each transforms its own operands block by block,
// so they share no buffers. For a layer that fits_winograd() rejects, this variant runs `tuned`.

#include "layers/conv/winograd.hpp"

#include "layers/conv/split_pixels.hpp"
#include "layers/conv/winograd_fallback.hpp"
#include "layers/conv/winograd_planes.hpp"
#include "layers/simd/transpose.hpp"

namespace layerprof {
namespace {

template <class T>
struct thread_scratch_t {
  scratch_t<T> in, weights, out, taps;
};

template <class T>
thread_scratch_t<T>& get_thread_scratch() {
  thread_local thread_scratch_t<T> memory;
  return memory;
}

template <class T>
size_t plane_bytes(size_t elements) {
  return winograd_planes * elements * sizeof(T);
}

// Maps a block of channels and filters to the corresponding block of the weights of `tap`.
template <class T>
block_t get_tap_block(const conv_layer_t<T>& layer, size_t tap, const block_t& block) {
  const size_t top = tap * layer.channels();
  return {{top + block.rows.begin, top + block.rows.end}, block.columns};
}

// Appends the cache lines of `block` in `weights` (the weights or their velocity) to `lines`.
template <class T>
void add_prefetch_lines(const conv_layer_t<T>& layer, const tensor_t<T>& weights,
                        const block_t& block, std::vector<const T*>& lines) {
  if (block.empty() || weights.bytes() <= cache_blocks.winograd_unprefetched) return;
  for (size_t tap = 0; tap < layer.window.size * layer.window.size; ++tap) {
    const matrix_t<T> part = by_last_axis(weights).slice(get_tap_block(layer, tap, block));
    for (size_t r = 0; r < part.rows.count; ++r) {
      const T* row = part.at(r, 0);
      for (size_t j = 0; j < part.columns.count; j += line_elements<T>) lines.push_back(row + j);
    }
  }
}

// Computes activate or calc_grads. The latter is a convolution of grads_in with the window flipped
// and with channels and filters exchanged. `channels` refers to `from`, and `filters` to `to`.
template <class T>
struct convolution_t {
  const conv_layer_t<T>& layer;
  bool is_flipped;
  const tensor_t<T>& from = is_flipped ? layer.grads_in : layer.in;
  const tensor_t<T>& to = is_flipped ? layer.grads_out : layer.out;
  size_t size = layer.window.size;
  size_t tiles = count_tiles(to.shape(), size), channels = from.shape()[3], filters = to.shape()[3];

  block_t to_storage_order(const block_t& block) const {
    return is_flipped ? block_t{block.columns, block.rows} : block;
  }

  planes_t<T> read_weights(const block_t& block) const {
    const size_t taps = size * size, columns = block.columns.size(), step = line_elements<T>;
    const auto planes =
        planes_t<T>::allocate(get_thread_scratch<T>().weights, block.rows.size(), columns);
    const size_t tap_size = (step + 1) * round_up(columns, step);
    T* const flipped = get_thread_scratch<T>().taps.get(taps * tap_size);
    const size_t stride = is_flipped ? columns : filters;
    std::array<T*, winograd_planes> pixels{};
    for (size_t first = block.rows.begin; first < block.rows.end; first += step) {
      const range_t rows = block.rows.tile(first, step);
      for (size_t tap = 0; tap < taps; ++tap) {
        const matrix_t<T> stored =
            by_last_axis(layer.weights)
                .slice(get_tap_block(layer, is_flipped ? taps - 1 - tap : tap,
                                     to_storage_order({rows, block.columns})));
        pixels[tap] = is_flipped ? flipped + tap * tap_size : stored.data;
        if (is_flipped) copy_transposed(stored, dense_matrix(pixels[tap], rows.size(), columns));
      }
      for (size_t r = rows.begin; r < rows.end; ++r) {
        planes.read(r - block.rows.begin, size, pixels.data());
        for (size_t tap = 0; tap < taps; ++tap) pixels[tap] += stride;
      }
    }
    return planes;
  }

  // Computes a block of tiles and filters. Small weights are transformed once. Large weights are
  // transformed again for each block of tiles, which is cheaper than loading their planes from
  // memory.
  void convolve(const block_t& thread_block) const {
    const size_t step = winograd_step(size), pad = layer.window.pad;
    const squares_t<T> inputs{from, to.shape(), step, winograd_points,
                              is_flipped ? size - 1 - pad : pad};
    const squares_t<T> outputs{to, to.shape(), step, step, 0};
    const bool is_resident =
        plane_bytes<T>(channels * thread_block.columns.size()) <= cache_blocks.winograd_weights;
    const size_t width =
        is_resident ? thread_block.columns.size() : tile_vectors * line_elements<T>;
    const size_t max_tiles =
        (is_resident ? cache_blocks.winograd_tiles : cache_blocks.outer_block) /
        plane_bytes<T>(channels + width);
    const size_t height =
        balanced_length(thread_block.rows.size(), std::max(winograd_min_tiles, max_tiles),
                        microkernel<T>().tile_rows);
    const size_t max_rows = winograd_weight_rows * (height > winograd_min_tiles ? 2 : 1);
    const size_t depth =
        is_resident ? channels : balanced_length(channels, max_rows, line_elements<T>);

    const auto get_columns = [&](size_t begin) {
      return is_resident ? thread_block.columns.tile(begin, width)
                         : get_panel<T>(thread_block.columns, begin);
    };
    planes_t<T> weights{};
    std::vector<const T*> prefetch_lines;
    for (size_t t = thread_block.rows.begin; t < thread_block.rows.end; t += height) {
      const range_t tile_range = thread_block.rows.tile(t, height);
      const planes_t<T> in = inputs.read(tile_range, all(channels), get_thread_scratch<T>().in);
      for (range_t columns = get_columns(thread_block.columns.begin); !columns.empty();
           columns = get_columns(columns.end)) {
        const auto out =
            planes_t<T>::allocate(get_thread_scratch<T>().out, tile_range.size(), columns.size());
        for (size_t z = 0; z < channels; z += depth) {
          const range_t rows = all(channels).tile(z, depth);
          if (!is_resident || t == thread_block.rows.begin) weights = read_weights({rows, columns});
          block_t next{all(channels).tile(rows.end, depth), columns};
          if (next.empty()) next = {all(depth), get_columns(columns.end)};
          prefetch_lines.clear();
          add_prefetch_lines(layer, layer.weights, to_storage_order(next), prefetch_lines);
          multiply_planes<T>(in.slice_columns(rows), weights, out, z != 0,
                             std::span(prefetch_lines));
        }
        if (has_finite_operands(out)) {
          outputs.write(tile_range, columns, out,
                        !is_flipped && layer.has_bias() ? &layer.biases[columns.begin] : nullptr);
        } else {
          convolve_plainly(layer, is_flipped, inputs, outputs, {tile_range, columns});
        }
      }
    }
  }
};

// The tiles of a weight gradient, in its two operands.
template <class T>
struct gradient_operands_t {
  const squares_t<T>& inputs;
  const squares_t<T>& outputs;
  range_t tiles;

  // Adds `block` of each tap's gradient to the dense matrix at gradient + tap * tap_size.
  [[gnu::noinline]] void add_plain_sums(const block_t& block, T* gradient, size_t tap_size) const {
    for_each_tap(inputs, outputs, tiles, [&](size_t tap, const T* input, const T* grads) {
      T* sum = gradient + tap * tap_size;
      for (size_t z = block.rows.begin; z < block.rows.end; ++z) {
        for (size_t n = block.columns.begin; n < block.columns.end; ++n)
          *sum++ += input[z] * grads[n];
      }
    });
  }
};

// Applies the inverse transform to `block` of the weight gradient, and writes it to `result`.
// `sums` is the product of `operands`.
template <class T>
void write_gradient(const conv_layer_t<T>& layer, const gradient_operands_t<T>& operands,
                    const planes_t<T>& sums, const block_t& block, const result_t<T>& result) {
  const size_t size = layer.window.size, rows = block.rows.size(), columns = block.columns.size();
  const size_t tap_size = (rows + 1) * columns;
  T* const gradient = get_thread_scratch<T>().taps.get(size * size * tap_size);
  std::array<T*, winograd_planes> pixels{};
  if (has_finite_operands(sums)) {
    for (size_t r = 0; r < rows; ++r) {
      for (size_t tap = 0; tap < size * size; ++tap)
        pixels[tap] = gradient + tap * tap_size + r * columns;
      sums.write(r, size, pixels.data());
    }
  } else {
    std::fill_n(gradient, size * size * tap_size, 0);
    operands.add_plain_sums(block, gradient, tap_size);
  }
  for (size_t tap = 0; tap < size * size; ++tap) {
    apply_epilogue(dense_matrix(gradient + tap * tap_size, rows, columns),
                   result.slice(get_tap_block(layer, tap, block)));
  }
}

// Computes the gradient of a block of channels and filters over `tiles`. `result` covers all the
// weights. A small gradient accumulates in its planes; a large one is written as several terms.
template <class T>
void sum_gradient(const conv_layer_t<T>& layer, range_t tiles, const block_t& thread_block,
                  const result_t<T>& result) {
  const size_t step = winograd_step(layer.window.size), channels = thread_block.rows.size();
  const squares_t<T> inputs{layer.in, layer.out.shape(), step, winograd_points, layer.window.pad};
  const squares_t<T> outputs{layer.grads_in, layer.out.shape(), step, step, 0};
  const bool is_resident =
      plane_bytes<T>(channels * thread_block.columns.size()) <= cache_blocks.winograd_weights;
  const size_t height = is_resident ? channels : winograd_gradient_rows;
  const size_t width =
      is_resident ? thread_block.columns.size()
                  : balanced_length(thread_block.columns.size(),
                                    winograd_gradient_lines * line_elements<T>, line_elements<T>);
  const size_t max_tiles = (is_resident ? cache_blocks.winograd_tiles : cache_blocks.outer_block) /
                           plane_bytes<T>(channels + width);
  const size_t depth = balanced_length(tiles.size(), std::max(2 * winograd_min_tiles, max_tiles));

  std::vector<const T*> prefetch_lines;
  for (size_t t = tiles.begin; t < tiles.end; t += depth) {
    const range_t tile_range = tiles.tile(t, depth);
    const bool is_first = t == tiles.begin, is_last = tile_range.end == tiles.end;
    const planes_t<T> in = inputs.read(tile_range, thread_block.rows, get_thread_scratch<T>().in);
    for (size_t n = thread_block.columns.begin; n < thread_block.columns.end; n += width) {
      const range_t columns = thread_block.columns.tile(n, width);
      const planes_t<T> grads = outputs.read(tile_range, columns, get_thread_scratch<T>().out);
      for (size_t z = 0; z < channels; z += height) {
        const block_t block{thread_block.rows.tile(thread_block.rows.begin + z, height), columns};
        const auto sums = planes_t<T>::allocate(get_thread_scratch<T>().weights, block.rows.size(),
                                                columns.size());
        const bool writes = !is_resident || is_last;
        prefetch_lines.clear();
        if (writes) add_prefetch_lines(layer, layer.weights, block, prefetch_lines);
        if (writes && layer.sgd.has_velocity())
          add_prefetch_lines(layer, layer.weight_velocity, block, prefetch_lines);
        multiply_planes<T>(in.slice_columns(all(channels).tile(z, height)).transposed(), grads,
                           sums, is_resident && !is_first, std::span(prefetch_lines));
        if (!writes) continue;
        write_gradient(layer, {inputs, outputs, is_resident ? tiles : tile_range}, sums, block,
                       result.term(is_resident || is_first, is_last));
      }
    }
  }
}

template <class T>
void fix_weights_by_tiles(conv_layer_t<T>& layer) {
  const size_t tiles = count_tiles(layer.out.shape(), layer.window.size);
  const range_t channels = all(layer.channels()), filters = all(layer.filters());
  if (plane_bytes<T>(channels.end * filters.end) <= cache_blocks.winograd_weights &&
      tiles >= winograd_min_tiles * choose_team_size(estimate_conv_cycles(layer))) {
    return split_pixels(layer, tiles, [&](range_t tile_range, const matrix_t<T>& gradient) {
      sum_gradient(layer, tile_range, {channels, filters}, result_t<T>::store(gradient));
    });
  }
  parallel_blocks(estimate_conv_cycles(layer), {channels.end, max_tile_rows, 8},
                  {filters.end, line_elements<T>, 12}, [&](const block_t& block) {
                    sum_gradient(
                        layer, all(tiles), block,
                        weight_update(layer, by_last_axis, {all(layer.fan_in()), filters}));
                  });
  update_all_biases(layer, layer.grads_in);
}

template <function_t function>
bool add_winograd_variant() {
  const auto kernel = []<class T>(conv_layer_t<T>& layer) {
    if (fits_winograd(layer, function)) return run_winograd(layer, function);
    find_variant(layer.type(), function, "tuned").template kernel<T>()(layer);
  };
  return add_variant<conv_layer_t>(function, "winograd", kernel, {.follows_isa = true});
}

const bool added = add_winograd_variant<function_t::activate>() &&
                   add_winograd_variant<function_t::calc_grads>() &&
                   add_winograd_variant<function_t::fix_weights>();

}  // namespace

// The rounding error scales with a whole tile, so shapes are excluded if a result has only padding
// as input.
template <class T>
bool fits_winograd(const conv_layer_t<T>& layer, function_t function) {
  const auto [size, stride, pad] = layer.window;
  if (stride != 1 || size < 2 || size >= winograd_points || pad >= size ||
      std::min(layer.in_height(), layer.in_width()) < size)
    return false;
  const bool is_fix_weights = function == function_t::fix_weights;
  const size_t reduced_channels =
      function == function_t::activate ? layer.channels() : layer.filters();
  const size_t terms =
      is_fix_weights ? layer.out.size() / layer.filters() : size * size * reduced_channels;
  const size_t side = is_fix_weights ? size : winograd_step(size);
  return terms >= (side == 5 ? winograd_min_terms_side_5 : winograd_min_terms);
}

// Costs are in vector FMAs. The other methods are assumed to use all vector lanes.
template <class T>
bool prefers_winograd(const conv_layer_t<T>& layer, function_t function) {
  if (!fits_winograd(layer, function)) return false;
  const convolution_t<T> shape{layer, function == function_t::calc_grads};
  const size_t lanes = microkernel<T>().lanes;
  const auto vectors = [&](size_t count) {
    return count < lanes ? count : divide_up(count, lanes);
  };
  const size_t transforms = shape.tiles * (vectors(shape.channels) + vectors(shape.filters)) +
                            shape.channels * vectors(shape.filters);
  const size_t cost =
      winograd_planes * shape.tiles * shape.channels * divide_up(shape.filters, lanes) +
      transforms * (winograd_vector_cost + winograd_line_cost * lanes / line_elements<T>);
  constexpr double packing_cost = 10;  // per vector of weights, in equivalent pixels
  const size_t pixels = layer.out.size() / layer.filters(), weights = layer.weights.size() / lanes;
  return static_cast<double>(cost) <
         (layer.valid_tap_fraction() * static_cast<double>(pixels) + packing_cost) *
             static_cast<double>(weights);
}

template <class T>
void run_winograd(conv_layer_t<T>& layer, function_t function) {
  if (function == function_t::fix_weights) return fix_weights_by_tiles(layer);
  const convolution_t<T> convolution{layer, function == function_t::calc_grads};
  parallel_blocks(estimate_conv_cycles(layer), {convolution.tiles, 1, 10},
                  {convolution.filters, line_elements<T>, 16},
                  [&](const block_t& block) { convolution.convolve(block); });
}

template bool fits_winograd(const conv_layer_t<float>&, function_t);
template bool fits_winograd(const conv_layer_t<double>&, function_t);
template bool prefers_winograd(const conv_layer_t<float>&, function_t);
template bool prefers_winograd(const conv_layer_t<double>&, function_t);
template void run_winograd(conv_layer_t<float>&, function_t);
template void run_winograd(conv_layer_t<double>&, function_t);

}  // namespace layerprof
