// Variants whose later calls do less than their first. A sleep stands for their work.

#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct repetition_t : workload_t {
  static constexpr int work_us = 20'000, set_up_us = 100'000;
  std::vector<int> in, out, unsorted;

  explicit repetition_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override {
    in.resize(100);
    out.resize(100);
    std::iota(in.begin(), in.end(), 1);
    unsorted = {2, 1};
  }
  std::vector<buffer_t> buffers() override {
    return {
        {"in", use_t::read, in}, {"out", use_t::write, out}, {"keys", use_t::scratch, unsorted}};
  }

  void baseline() { std::ranges::copy(in, out.begin()); }

  void sets_up_three_times() {
    if (static int call_count = 0; ++call_count <= 3) usleep(set_up_us);
    baseline();
  }

  void sorts_scratch() {
    if (!std::ranges::is_sorted(unsorted)) usleep(work_us);
    std::ranges::sort(unsorted);
    baseline();
  }

  void caches_first_result() {
    static const std::vector<int> cache = (usleep(work_us), in);
    std::ranges::copy(cache, out.begin());
  }

  void caches_by_input() {
    if (static std::vector<int> key; key != in) {
      usleep(work_us);
      key = in;
    }
    baseline();
  }
};

const bool added =
    add_workload<repetition_t>("repetition", {},
                               {{"baseline", &repetition_t::baseline},
                                {"sets_up_three_times", &repetition_t::sets_up_three_times},
                                {"sorts_scratch", &repetition_t::sorts_scratch},
                                {"caches_first_result", &repetition_t::caches_first_result},
                                {"caches_by_input", &repetition_t::caches_by_input}});

}  // namespace
}  // namespace layerprof
