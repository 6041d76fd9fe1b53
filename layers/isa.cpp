#include "layers/isa.hpp"

#include "layers/simd/targets.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace layerprof {
namespace {

struct isa_t {
  const char* name;
  std::int64_t targets;
};

// In the order of LAYERPROF_DISPATCH.
constexpr isa_t known_isas[] = {{"avx512", HWY_AVX3},
                                {"avx2", HWY_AVX2},
                                {"sse4", HWY_SSE4},
                                {"neon", HWY_NEON},
                                {"scalar", HWY_EMU128 | HWY_SCALAR}};

bool is_usable(const isa_t& isa) {
  return (isa.targets & hwy::SupportedTargets() & HWY_TARGETS) != 0;
}

std::size_t active_isa_index = std::ranges::find_if(known_isas, is_usable) - known_isas;

}  // namespace

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const isa_t& isa : known_isas) {
    if (is_usable(isa)) names.emplace_back(isa.name);
  }
  return names;
}

std::size_t isa_index() {
  return active_isa_index;
}

void use_isa(std::string_view name) {
  for (const isa_t& isa : known_isas) {
    if (name != isa.name || !is_usable(isa)) continue;
    active_isa_index = &isa - known_isas;
    return;
  }
  std::string choices;
  for (const std::string& isa : available_isas()) choices += (choices.empty() ? "" : ", ") + isa;
  throw std::invalid_argument("isa '" + std::string(name) + "' is not available; there are " +
                              choices);
}

std::string_view plain_isa() {
  return HWY_ARCH_X86_64 ? "sse2" : HWY_ARCH_ARM_A64 ? "neon" : "scalar";
}

}  // namespace layerprof
