#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

// Computes y = 2x, and increments `calls`.
struct scale_t : workload_t {
  explicit scale_t(const settings_t& /*settings*/) {}

  work_t work() override { return {.flops = 100}; }

  void set_up() override {
    x.resize(100);
    y.resize(100);
    calls = {0};
    fill_uniform(x.data(), x.size(), 1, 1);
  }

  std::vector<buffer_t> buffers() override {
    return {{"x", use_t::read, x}, {"y", use_t::write, y}, {"calls", use_t::update, calls}};
  }

  void baseline() {
    for (size_t k = 0; k < x.size(); ++k) y[k] = 2 * x[k];
    ++calls[0];
  }

  std::vector<float> x, y;
  std::vector<int> calls;
};

const bool added = add_workload<scale_t>("scale", {}, {{"baseline", &scale_t::baseline}});

}  // namespace
}  // namespace layerprof
