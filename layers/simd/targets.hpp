#pragma once

// Include this before any Highway header. It limits the build to the instruction sets in isa.cpp.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ALL_ATTAINABLE

#include <array>

#include "layers/isa.hpp"

// Selects the version of a per-target function for the current instruction set. Unlike Highway's
// dispatch tables, it accepts templates, and the selection does not affect other users of Highway.
#define LAYERPROF_DISPATCH(function)                                                   \
  std::array<decltype(&HWY_STATIC_DISPATCH(function)), 5>{                             \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_SSE4(function), \
      HWY_CHOOSE_NEON(function), HWY_CHOOSE_FALLBACK(function)}[layerprof::isa_index()]
