#include "layers/inference/post_ops.hpp"

#include "layers/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/inference/post_ops.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

inline void apply_post_ops(const post_ops_t post_ops, float* out, std::span<const size_t> offsets,
                           range_t channels) {
  for (const size_t offset : offsets) {
    for_each_vector<float>(channels.size(), [&](auto d, size_t j) HWY_ATTR {
      const size_t index = offset + channels.begin + j;
      auto value = hn::LoadU(d, out + index);
      if (post_ops.residual != nullptr)
        value = hn::Add(value, hn::LoadU(d, post_ops.residual + index));
      const auto min = hn::Set(d, post_ops.min), max = hn::Set(d, post_ops.max);
      value = hn::IfThenElse(hn::Lt(value, min), min, value);
      hn::StoreU(hn::IfThenElse(hn::Gt(value, max), max, value), d, out + index);
    });
  }
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {

void apply_post_ops(const post_ops_t& post_ops, float* out, std::span<const size_t> offsets,
                    range_t channels) {
  if (!post_ops.is_identity()) LAYERPROF_DISPATCH(apply_post_ops)(post_ops, out, offsets, channels);
}

}  // namespace layerprof
#endif
