#pragma once

// Small kernels with one planted cause each. score.py reads the labels from the lines with KERNEL.

#include <omp.h>

#include <map>

#include "harness/workloads/add_workload.hpp"

namespace planted {

// `x` holds `n` numbers from -1 to 1. `y` has as many, and is not checked.
using function_t = void (*)(const float* __restrict x, float* __restrict y, size_t n);

struct kernel_t {
  function_t function;
  size_t n;
};

inline std::map<std::string, kernel_t> kernels;

struct workload_t : layerprof::workload_t {
  kernel_t kernel;
  layerprof::tensor_t<float> x, y;

  explicit workload_t(const layerprof::settings_t& settings)
      : kernel(kernels.at(settings.text("kernel"))) {}
  layerprof::work_t work() override {
    const double bytes = 8 * static_cast<double>(kernel.n);
    return {.memory = bytes, .bytes = bytes};
  }
  void set_up() override {
    x = layerprof::tensor_t<float>({kernel.n});
    y = layerprof::tensor_t<float>({kernel.n});
    layerprof::fill_uniform(x.data(), kernel.n, 1, 1);
    layerprof::fill_uniform(y.data(), kernel.n, 2, 1);
  }
  std::vector<layerprof::buffer_t> buffers() override {
    return {{"x", layerprof::use_t::read, x}, {"y", layerprof::use_t::scratch, y}};
  }
  void baseline() { kernel.function(x.data(), y.data(), kernel.n); }
};

inline const bool added = layerprof::add_workload<workload_t>(
    "planted", {"kernel"}, {{"baseline", &workload_t::baseline}});

// Arithmetic with no bottleneck: full vectors, independent sums, and no memory accesses.
[[gnu::target("avx2,fma"), gnu::noinline]] inline float run_fmas(float seed, size_t steps) {
  using vector_t = float __attribute__((vector_size(32)));
  vector_t sums[12];
  for (int j = 0; j < 12; ++j) sums[j] = vector_t{} + seed + static_cast<float>(j);
  for (size_t k = 0; k < steps; ++k) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = sum * 0.5F + 0.25F;
  }
  vector_t total{};
  for (const auto& sum : sums) total += sum;
  return total[0] + total[7];
}

}  // namespace planted

#define WIDE [[gnu::target("avx2,fma")]]

// `threads` is 1 if the cause appears on one thread, and 2 if it requires several.
#define KERNEL(name, cause, threads, count, ...)                                                \
  __VA_ARGS__ static void name(const float* __restrict x, float* __restrict y, size_t n);       \
  static const bool name##_added = planted::kernels.insert({#name, {name, count}}).second;      \
  __VA_ARGS__ static void name([[maybe_unused]] const float* __restrict x, float* __restrict y, \
                               [[maybe_unused]] size_t n)
