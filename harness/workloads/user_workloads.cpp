#include "harness/workloads/user_workloads.hpp"

#include <deque>

#include "harness/workloads/device.hpp"

namespace layerprof {

struct user_workload_kind_t {
  std::string name;
  std::vector<catalog_entry_t> entries{};
  std::vector<std::function<call_t(workload_t&)>> binders{};  // parallel to `entries`
};

user_workload_kind_t& add_user_workload_kind(const std::string& name,
                                             const std::vector<std::string>& settings,
                                             user_workload_factory_t make) {
  static std::deque<user_workload_kind_t> kinds;
  user_workload_kind_t& kind = kinds.emplace_back(name);
  const auto make_instance = [&kind, make](const settings_t& values) {
    return std::unique_ptr<workload_t>(make(kind, values));
  };
  add_workload_kind({name, settings, make_instance, [&kind] { return kind.entries; }});
  return kind;
}

void add_user_variant(user_workload_kind_t& kind, const std::string& name,
                      const std::vector<std::string>& params, const char* file,
                      const std::function<call_t(workload_t&)>& bind) {
  kind.entries.push_back({kind.name, "run", name, {.params = params, .file = file}});
  kind.binders.push_back(bind);
}

variant_binder_t::variant_binder_t(const user_workload_kind_t& kind, const settings_t& settings)
    : kind_(kind), settings_(settings) {}

variant_binder_t::~variant_binder_t() = default;

call_t variant_binder_t::bind_variant(workload_t& workload, const std::string& name) const {
  workload.impl = name;
  for (size_t k = 0; k < kind_.entries.size(); ++k) {
    if (kind_.entries[k].name == name) return kind_.binders[k](workload);
  }
  return find_device_variant(kind_.name, name).bind(workload, settings_);
}

call_t variant_binder_t::bind_reference(workload_t& workload) const {
  workload.params = {};
  const call_t strict = make_strict_reference(kind_.name, settings_, workload);
  return strict ? strict : bind_variant(workload, kind_.entries.at(0).name);
}

}  // namespace layerprof
