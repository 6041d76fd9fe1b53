#include "harness/workloads/workload.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <stdexcept>

namespace layerprof {
namespace {

std::vector<workload_kind_t>& get_mutable_kinds() {
  static std::vector<workload_kind_t> kinds;
  return kinds;
}

void copy_buffers(workload_t& source_workload, workload_t& target_workload) {
  const std::vector<buffer_t> sources = source_workload.buffers(),
                              targets = target_workload.buffers();
  for (size_t k = 0; k < sources.size(); ++k) {
    if (sources[k].use == use_t::scratch) continue;
    if (sources[k].bytes() != targets.at(k).bytes()) {
      throw std::invalid_argument("the flags change the size of " + sources[k].name);
    }
    std::memcpy(targets[k].data, sources[k].data, sources[k].bytes());
  }
}

}  // namespace

const std::vector<workload_kind_t>& get_workload_kinds() {
  return get_mutable_kinds();
}

bool add_workload_kind(workload_kind_t kind) {
  get_mutable_kinds().push_back(std::move(kind));
  return true;
}

std::unique_ptr<workload_t> make_workload(const std::string& name, const settings_t& settings) {
  for (const workload_kind_t& kind : get_workload_kinds() | std::views::reverse) {
    if (kind.name == name) return kind.make(settings);
  }
  throw std::invalid_argument("there is no workload '" + name + "'");
}

call_t make_strict_reference(const std::string& name, const settings_t& settings,
                             workload_t& workload) {
  if (std::ranges::count(get_workload_kinds(), name, &workload_kind_t::name) < 2) return {};
  return [name, settings, &workload] {
    const auto kind = std::ranges::find(get_workload_kinds(), name, &workload_kind_t::name);
    const auto strict = kind->make(settings);
    strict->set_up();
    copy_buffers(workload, *strict);
    strict->variant(kind->variants().at(0).name)();
    copy_buffers(*strict, workload);
  };
}

}  // namespace layerprof
