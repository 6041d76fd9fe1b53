// Vectorized, and parallel over equal ranges. Each block of the mask is applied while it is in L1.

#include "layers/dropout/dropout_layer.hpp"
#include "layers/simd/elementwise.hpp"
#include "layers/simd/targets.hpp"
#include "layers/simd/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/dropout/activate_tuned.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// The compiler vectorizes this loop for each instruction set, so the mask has a single definition.
template <class T>
void draw_mask(dropout_draw_t draw, T* mask, range_t range) {
  for (size_t i = range.begin; i < range.end; ++i) mask[i] = draw.factor<T>(i);
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {
namespace {

template <class T>
void activate(dropout_layer_t<T>& layer) {
  parallel_for<T>(layer.in.size(), 6, [&](range_t part) {
    for (size_t k = part.begin; k < part.end; k += dropout_block) {
      const range_t block = part.tile(k, dropout_block);
      LAYERPROF_DISPATCH(draw_mask<T>)(layer.draw(), layer.mask.data(), block);
      scale(layer.in.data(), layer.mask.data(), layer.out.data(), block);
    }
  });
}

const bool added = add_variant<dropout_layer_t>(
    function_t::activate, "tuned", [](auto& layer) { activate(layer); }, {.follows_isa = true});

}  // namespace
}  // namespace layerprof
#endif
