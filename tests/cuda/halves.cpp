#include <stdfloat>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

#ifdef __STDCPP_BFLOAT16_T__
using bfloat16_t = std::bfloat16_t;
#else
using bfloat16_t = __bf16;  // Clang's name
#endif

// Triples a buffer of each half-precision format.
struct halves_t : workload_t {
  explicit halves_t(const settings_t& /*settings*/) {}

  work_t work() override { return {}; }

  void set_up() override {
    ieee.assign(64, static_cast<_Float16>(-0.3F));
    brain.assign(64, static_cast<bfloat16_t>(0.7F));
  }

  std::vector<buffer_t> buffers() override {
    return {{"ieee", use_t::update, ieee}, {"brain", use_t::update, brain}};
  }

  void scale(float ieee_factor, float brain_factor) {
    for (auto& value : ieee) value = static_cast<_Float16>(ieee_factor * value);
    for (auto& value : brain) value = static_cast<bfloat16_t>(brain_factor * value);
  }
  void baseline() { scale(3, 3); }
  void one_unit_off() { scale(3.002F, 3.02F); }
  void wrong_ieee() { scale(3.03F, 3); }
  void wrong_brain() { scale(3, 3.2F); }

  std::vector<_Float16> ieee;
  std::vector<bfloat16_t> brain;
};

const bool added = add_workload<halves_t>("halves", {},
                                          {{"baseline", &halves_t::baseline},
                                           {"one_unit_off", &halves_t::one_unit_off},
                                           {"wrong_ieee", &halves_t::wrong_ieee},
                                           {"wrong_brain", &halves_t::wrong_brain}});

}  // namespace
}  // namespace layerprof
