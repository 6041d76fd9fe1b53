#include "layers/inference/packed_conv.hpp"

#include <stdexcept>

#include "layers/conv/im2col.hpp"
#include "layers/conv/winograd.hpp"
#include "layers/conv/winograd_fallback.hpp"
#include "layers/simd/team.hpp"

namespace layerprof {
namespace {

constexpr size_t line = line_elements<float>;

tensor_t<float> copy_tensor(const tensor_t<float>& tensor) {
  if (tensor.size() == 0) return {};
  tensor_t<float> copy(tensor.shape());
  std::copy_n(tensor.data(), tensor.size(), copy.data());
  return copy;
}

// Costs are in vector FMAs. Each method is bound by its FMAs or by reading its weights from memory,
// and the planes are up to nine times as large as the weights.
bool prefers_transformed_weights(const conv_layer_t<float>& layer) {
  const size_t lanes = microkernel<float>().lanes;
  if (!fits_winograd(layer, function_t::activate) ||
      std::min(layer.channels(), layer.filters()) < lanes)
    return false;
  const size_t vectors = divide_up(layer.filters(), lanes);
  const size_t read_cost = memory_line_cost * lanes / line;
  const size_t tiles = count_tiles(layer.out.shape(), layer.window.size);
  const size_t transforms = tiles * (divide_up(layer.channels(), lanes) + vectors);
  const size_t cost = winograd_planes * layer.channels() * vectors * std::max(tiles, read_cost) +
                      transforms * (winograd_vector_cost + winograd_line_cost * lanes / line);
  const size_t pixels = layer.out.size() / layer.filters();
  const auto valid_pixels =
      static_cast<size_t>(layer.valid_tap_fraction() * static_cast<double>(pixels));
  return cost < layer.fan_in() * vectors * std::max(valid_pixels, read_cost);
}

// As parallel_blocks(), with indices of panels as columns. `overhead` is in filters.
template <class Work>
void parallel_panels(const conv_layer_t<float>& layer, const dimension_t& rows, size_t panels,
                     size_t overhead, const Work& work) {
  const size_t width = divide_up(layer.filters(), panels);
  parallel_blocks(
      estimate_conv_cycles(layer), rows, {panels * width, width, overhead},
      [&](const block_t& block) {
        work(block_t{block.rows, {block.columns.begin / width, block.columns.end / width}});
      });
}

}  // namespace

packed_conv_t::packed_conv_t(const conv_layer_t<float>& layer)
    : window_(layer.window),
      channels_(layer.channels()),
      filters_(layer.filters()),
      biases_(copy_tensor(layer.biases)) {
  if (prefers_transformed_weights(layer)) {
    transform_weights(layer);
  } else {
    packed_ = pack_matrix(by_last_axis(layer.weights));
  }
}

// The blocks are consecutive in memory, so that a thread reads one sequential stream.
void packed_conv_t::transform_weights(const conv_layer_t<float>& layer) {
  weights_ = copy_tensor(layer.weights);
  planes_memory_ = tensor_t<float>({winograd_planes, channels_, round_up(filters_, line)});
  float* data = planes_memory_.data();
  for (size_t n = 0; n < filters_;) {
    const range_t filters = get_panel<float>(all(filters_), n);
    const size_t row_stride = round_up(filters.size(), line);
    const planes_t<float> planes{{data, {channels_, row_stride}, {filters.size()}},
                                 channels_ * row_stride};
    std::array<const float*, winograd_planes> taps{};
    for (size_t z = 0; z < channels_; ++z) {
      for (size_t tap = 0; tap < window_.size * window_.size; ++tap)
        taps[tap] = by_last_axis(weights_).at(tap * channels_ + z, n);
      planes.read(z, window_.size, taps.data());
    }
    transformed_.push_back({filters, planes});
    data += winograd_planes * planes.stride;
    n = filters.end;
  }
}

void packed_conv_t::activate(const shape_t& in_shape, const float* in, float* out,
                             const post_ops_t& post_ops) const {
  conv_layer_t<float> layer(in_shape, filters_, window_, biases_.size() != 0);
  if (layer.channels() != channels_) {
    throw std::invalid_argument("the input has " + std::to_string(layer.channels()) +
                                " channels, but the weights have " + std::to_string(channels_));
  }
  layer.in.borrow(const_cast<float*>(in));
  layer.out.borrow(out);
  layer.weights.borrow(weights_.data());
  layer.biases.borrow(biases_.data());
  if (!uses_winograd()) return multiply_patches(layer, post_ops);
  // A block reads the weights of its filters, and transforms the inputs of its tiles.
  const dimension_t tiles{count_tiles(layer.out.shape(), window_.size), 1,
                          is_resident() ? 1 : memory_line_cost / 2};
  parallel_panels(layer, tiles, transformed_.size(), line,
                  [&](const block_t& block) { multiply_tiles(layer, block, post_ops); });
}

bool packed_conv_t::is_resident() const {
  return planes_memory_.bytes() + packed_.panels.bytes() <= cache_blocks.winograd_weights;
}

void packed_conv_t::multiply_patches(const conv_layer_t<float>& layer,
                                     const post_ops_t& post_ops) const {
  const dimension_t rows{layer.batch() * layer.out_height(), 1,
                         is_resident() ? 0 : divide_up(memory_line_cost, layer.out_width())};
  parallel_panels(layer, rows, packed_.panel_count(), 12, [&](const block_t& block) {
    const size_t chunk = rows_per_chunk(layer, block.rows);
    for (size_t row = block.rows.begin; row < block.rows.end; row += chunk) {
      const patches_t<float> patches = im2col_in_place(layer, block.rows.tile(row, chunk));
      multiply_packed(patches.matrix, packed_, block.columns,
                      result_t<float>::store(patches.select_pixels(layer.out), biases_.data()));
      apply_post_ops(post_ops, layer.out.data(), {patches.pixels.table, patches.pixels.count},
                     packed_.get_columns(block.columns));
    }
  });
}

// `block` has tiles as rows, and indices of transformed_ as columns.
void packed_conv_t::multiply_tiles(const conv_layer_t<float>& layer, const block_t& block,
                                   const post_ops_t& post_ops) const {
  thread_local scratch_t<float> in_memory, out_memory;
  const size_t step = winograd_step(window_.size);
  const squares_t<float> inputs{layer.in, layer.out.shape(), step, winograd_points, window_.pad};
  const squares_t<float> outputs{layer.out, layer.out.shape(), step, step, 0};
  const size_t max_tiles =
      (is_resident() ? cache_blocks.winograd_tiles : cache_blocks.outer_block) /
      (winograd_planes * (channels_ + tile_vectors * line) * sizeof(float));
  const size_t height = balanced_length(block.rows.size(), std::max(winograd_min_tiles, max_tiles),
                                        microkernel<float>().tile_rows);

  std::vector<size_t> pixel_offsets;
  for (size_t t = block.rows.begin; t < block.rows.end; t += height) {
    const range_t tiles = block.rows.tile(t, height);
    const planes_t<float> in = inputs.read(tiles, all(channels_), in_memory);
    pixel_offsets.clear();
    outputs.for_each(tiles, 0, nullptr, [&](size_t, float* const* pixels) {
      for (const float* pixel : std::span(pixels, step * step)) {
        if (pixel != nullptr) pixel_offsets.push_back(pixel - layer.out.data());
      }
    });
    for (size_t index = block.columns.begin; index < block.columns.end; ++index) {
      const auto& [filters, weights] = transformed_[index];
      // Each plane's product prefetches the next plane.
      const line_range_t<float> prefetch_lines{
          weights.first.data + weights.stride,
          is_resident() ? 0 : winograd_planes * weights.stride / line};
      const auto out = planes_t<float>::allocate(out_memory, tiles.size(), filters.size());
      multiply_planes<float>(in, weights, out, false, prefetch_lines);
      if (has_finite_operands(out)) {
        outputs.write(tiles, filters, out, layer.has_bias() ? &biases_[filters.begin] : nullptr);
      } else {
        convolve_plainly(layer, false, inputs, outputs, {tiles, filters});
      }
      apply_post_ops(post_ops, layer.out.data(), pixel_offsets, filters);
    }
  }
}

}  // namespace layerprof
