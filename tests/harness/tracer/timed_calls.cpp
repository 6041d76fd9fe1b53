// Kernels whose timed calls differ from the first call that the tracer sees.

#include <omp.h>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

// Each variant has a data race from its second call on, and stores its call count in a different
// kind of memory.
struct later_call_race_t : workload_t {
  tensor_t<int> cells, scratch;
  std::unique_ptr<int> heap_counter;
  int member = 0;

  explicit later_call_race_t(const settings_t& /*settings*/) {}

  work_t work() override { return {}; }
  void set_up() override {
    cells = tensor_t<int>({64});
    scratch = tensor_t<int>({1});
    heap_counter = std::make_unique<int>(0);
  }

  std::vector<buffer_t> buffers() override {
    return {{"cells", use_t::write, cells}, {"scratch", use_t::scratch, scratch}};
  }

  void race_unless_first(int& calls) const {
    const bool is_first = calls++ == 0;
#pragma omp parallel
    cells[is_first ? omp_get_thread_num() : 0] = 1;
  }

  void in_a_member() { race_unless_first(member); }
  void in_scratch() { race_unless_first(scratch[0]); }
  void in_the_heap() { race_unless_first(*heap_counter); }
  void in_a_thread_local() {
    thread_local int calls = 0;
    race_unless_first(calls);
  }
};

const bool added =
    add_workload<later_call_race_t>("later", {},
                                    {{"in_a_member", &later_call_race_t::in_a_member},
                                     {"in_scratch", &later_call_race_t::in_scratch},
                                     {"in_the_heap", &later_call_race_t::in_the_heap},
                                     {"in_a_thread_local", &later_call_race_t::in_a_thread_local}});

// GCC interchanges the loops of by_columns, so the timed code traverses `grid` by rows.
double grid[512][512], other_grid[512][512];

struct walk_t : workload_t {
  explicit walk_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override {}
  std::vector<buffer_t> buffers() override { return {}; }

  void by_columns() {
    for (int x = 0; x < 512; ++x) {  // by_columns
      for (int y = 0; y < 512; ++y) grid[y][x] += other_grid[y][x];
    }
  }

  void by_rows() {
    for (int y = 0; y < 512; ++y) {
      for (int x = 0; x < 512; ++x) other_grid[y][x] += grid[y][x];
    }
  }
};

const bool added_walk = add_workload<walk_t>(
    "walk", {}, {{"by_rows", &walk_t::by_rows}, {"by_columns", &walk_t::by_columns}});

}  // namespace
}  // namespace layerprof
