// With -DFACTOR this file is a library. Otherwise it is a workload that calls that library.

#include <cstddef>

extern "C" void scale(const double* in, double* out, size_t count);
extern "C" void scale_by_processor(const double* in, double* out, size_t count);

#ifdef FACTOR

#include <valgrind/valgrind.h>

void scale(const double* in, double* out, size_t count) {
  for (size_t k = 0; k < count; ++k) out[k] = FACTOR * in[k];
}

// Imitates a library that dispatches to AVX-512 code, which Valgrind's emulated processor lacks.
void scale_by_processor(const double* in, double* out, size_t count) {
  if (RUNNING_ON_VALGRIND) return scale(in, out, count);
  for (size_t k = count; k-- > 0;) out[k] = in[k] + in[k];
}

#else

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct doubling_t : workload_t {
  std::vector<double> in, out;

  explicit doubling_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override { in = out = std::vector(20'000, 1.5); }
  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in}, {"out", use_t::write, out}};
  }
  void baseline() {
    for (size_t k = 0; k < in.size(); ++k) out[k] = 2 * in[k];
  }
  void linked() { scale(in.data(), out.data(), in.size()); }
  void dispatched() { scale_by_processor(in.data(), out.data(), in.size()); }
};

const bool added = add_workload<doubling_t>("doubling", {},
                                            {{"baseline", &doubling_t::baseline},
                                             {"linked", &doubling_t::linked},
                                             {"dispatched", &doubling_t::dispatched}});

}  // namespace
}  // namespace layerprof

#endif
