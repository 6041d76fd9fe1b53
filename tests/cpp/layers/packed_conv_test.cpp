// Checks the convolution with constant weights against the reference, on every instruction set.

#include "layers/inference/packed_conv.hpp"

#include <gtest/gtest.h>
#include <omp.h>

#include "layers/isa.hpp"
#include "tests/cpp/layers/samples.hpp"

namespace layerprof {
namespace {

// Returns whether Winograd's algorithm was used for any instruction set.
bool check_packed_conv(conv_layer_t<float> layer, bool has_post_ops, int threads) {
  layer.allocate();
  layer.fill_operands(function_t::activate, 1);
  find_reference(layer.type(), function_t::activate).kernel<float>()(layer);
  std::vector<float> residual(layer.out.size());
  fill_uniform(residual.data(), residual.size(), 9, 1);
  const post_ops_t post_ops = has_post_ops ? post_ops_t{residual.data(), -0.5, 1} : post_ops_t{};
  for (size_t i = 0; has_post_ops && i < residual.size(); ++i)
    layer.out[i] = std::clamp(layer.out[i] + residual[i], post_ops.min, post_ops.max);

  omp_set_num_threads(threads);
  bool uses_winograd = false;
  for (const std::string& isa : available_isas()) {
    use_isa(isa);
    const packed_conv_t conv(layer);
    uses_winograd |= conv.uses_winograd();
    std::vector<float> out(layer.out.size(), NAN);
    conv.activate(layer.in.shape(), layer.in.data(), out.data(), post_ops);
    size_t mismatch_count = 0;
    for (size_t i = 0; i < out.size(); ++i)
      mismatch_count += std::abs(out[i] - layer.out[i]) < 1e-4 ? 0 : 1;
    EXPECT_EQ(mismatch_count, 0) << isa << ", " << layer.in.shape().text() << " by "
                                 << layer.weights.shape().text() << ", threads " << threads;
  }
  use_isa(available_isas().front());
  return uses_winograd;
}

TEST(PackedConv, AgreesOnRandomShapes) {
  sampler_t sampler(1);
  for (int round = 0; round < 24; ++round) {
    const size_t size = sampler.sample_between(1, 5);
    const window_t window{size, sampler.sample_between(1, 2), sampler.sample_between(0, size)};
    const shape_t images{sampler.sample_between(1, 2), size + sampler.sample_between(0, 6),
                         size + sampler.sample_between(0, 6), sampler.sample_between(1, 30)};
    check_packed_conv({images, sampler.sample_between(1, 120), window, round % 3 != 0},
                      round % 2 == 0, round % 5 + 1);
  }
}

TEST(PackedConv, AgreesAcrossBlocks) {
  check_packed_conv({{25, 1, 1, 1100}, 250, {1, 1, 0}}, true, 1);
  check_packed_conv({{1, 50, 47, 3}, 20, {3, 2, 1}}, true, 1);
  EXPECT_TRUE(check_packed_conv({{1, 23, 21, 40}, 63, {3, 1, 1}}, true, 3));
  EXPECT_TRUE(check_packed_conv({{1, 15, 16, 50}, 100, {3, 1, 1}, false}, false, 2));
}

}  // namespace
}  // namespace layerprof
