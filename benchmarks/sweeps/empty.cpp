// A kernel that does nothing, so that its time is the timing loop's overhead.

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct empty_t : workload_t {
  explicit empty_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override {}
  std::vector<buffer_t> buffers() override { return {}; }
  void nothing() {}
};

const bool added = add_workload<empty_t>("empty", {}, {{"nothing", &empty_t::nothing}});

}  // namespace
}  // namespace layerprof
