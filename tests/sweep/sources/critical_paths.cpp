// The same work, divided among threads so that each variant's critical path is known.

#include <omp.h>

#include <thread>
#include <vector>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct paths_t : workload_t {
  static constexpr size_t count = 1 << 18;
  std::vector<float> in, out;

  explicit paths_t(const settings_t& /*settings*/) {}
  work_t work() override { return {.memory = 8.0 * count}; }
  void set_up() override {
    in.assign(count, 1);
    out.resize(count);
  }
  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in}, {"out", use_t::write, out}};
  }

  // Computes part `index` of `part_count` equal parts.
  [[gnu::noinline]] void compute_part(size_t index, size_t part_count) {
    for (size_t k = index * count / part_count; k < (index + 1) * count / part_count; ++k)
      out[k] = 2 * in[k];
  }

  void baseline() { compute_part(0, 1); }

  void even() {
#pragma omp parallel for
    for (size_t k = 0; k < 4; ++k) compute_part(k, 4);
  }

  void half_serial() {
    compute_part(0, 2);
#pragma omp parallel for
    for (size_t k = 4; k < 8; ++k) compute_part(k, 8);
  }

  void locked() {
#pragma omp parallel for
    for (size_t k = 0; k < 4; ++k) {
#pragma omp critical
      compute_part(k, 4);
    }
  }

  // Every thread has the same work, but only one thread runs between any two barriers.
  void alternating() {
#pragma omp parallel
    for (int k = 0; k < 4; ++k) {
      if (k % omp_get_num_threads() == omp_get_thread_num()) compute_part(k, 4);
#pragma omp barrier
    }
  }

  void std_thread() {
    std::thread([this] { baseline(); }).join();
  }
};

const bool added = add_workload<paths_t>("paths", {},
                                         {{"baseline", &paths_t::baseline},
                                          {"even", &paths_t::even},
                                          {"half_serial", &paths_t::half_serial},
                                          {"locked", &paths_t::locked},
                                          {"alternating", &paths_t::alternating},
                                          {"std_thread", &paths_t::std_thread}});

}  // namespace
}  // namespace layerprof
