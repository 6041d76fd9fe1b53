#pragma once

#include <omp.h>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {

// The base class of workloads that are tested only for their accesses to `cells`, not for their
// results.
struct cells_t : workload_t {
  std::vector<int> cells;

  explicit cells_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override { cells.assign(4096, 0); }
  std::vector<buffer_t> buffers() override { return {{"cells", use_t::write, cells}}; }

  static int get_thread() { return omp_get_thread_num(); }
  static int get_team_size() { return omp_get_max_threads(); }

  template <class Body>
  static void run_in_parallel(Body body) {
#pragma omp parallel
    body();
  }
};

}  // namespace layerprof
