#pragma once

// The parts of add_workload() that do not depend on the workload's class. Kernels do not call them
// directly.

#include "harness/workloads/workload.hpp"

namespace layerprof {

struct user_workload_kind_t;
using user_workload_factory_t = workload_t* (*)(const user_workload_kind_t&, const settings_t&);

// Registers a workload kind without variants. The result is valid for the lifetime of the process.
user_workload_kind_t& add_user_workload_kind(const std::string& name,
                                             const std::vector<std::string>& settings,
                                             user_workload_factory_t make);
void add_user_variant(user_workload_kind_t& kind, const std::string& name,
                      const std::vector<std::string>& params, const char* file,
                      const std::function<call_t(workload_t&)>& bind);

// Binds the registered variants of a workload kind to one instance.
class variant_binder_t {
 public:
  variant_binder_t(const user_workload_kind_t& kind, const settings_t& settings);
  ~variant_binder_t();

  call_t bind_variant(workload_t& workload, const std::string& name) const;
  call_t bind_reference(workload_t& workload) const;

 private:
  const user_workload_kind_t& kind_;
  settings_t settings_;
};

}  // namespace layerprof
