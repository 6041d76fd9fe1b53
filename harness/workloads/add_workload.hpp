#pragma once

// The header to include for a workload that is not a layer. Derive a class from workload_t,
// override work(), set_up(), buffers() and optionally check(), and register it with add_workload().
//
// These templates are recompiled after every edit of a kernel, so all code that does not depend on
// the workload's class is in user_workloads.cpp.

#include <stdexcept>

#include "harness/workloads/user_workloads.hpp"

namespace layerprof {

// One implementation of a workload: its name in the config's `impl`, and the member function that
// performs one call.
template <class Workload>
struct workload_variant_t {
  std::string name;
  void (Workload::*function)();
  std::vector<std::string> params{};  // the keys of [params] that it reads from `params`
};

// Implementation detail: completes a user's class with the dispatch to its registered variants.
template <class Workload>
class workload_with_variants_t final : public Workload {
 public:
  workload_with_variants_t(const user_workload_kind_t& kind, const settings_t& settings)
      : Workload(settings), binder_(kind, settings) {}

  call_t variant(const std::string& name) override { return binder_.bind_variant(*this, name); }
  call_t reference() override { return binder_.bind_reference(*this); }

 private:
  variant_binder_t binder_;
};

// Registers `Workload`, which must be constructible from a `const settings_t&`.
//
// `name` is the value of `workload` in a config.
// `settings` lists the keys of [params] that the constructor reads.
// `variants` lists the implementations. The first is the reference, which the others must agree
// with.
// `file` is the source file that reports show, and defaults to the caller's.
//
// Returns true, so that the call can initialize a namespace-scope constant.
template <class Workload>
[[gnu::cold]] bool add_workload(const std::string& name, const std::vector<std::string>& settings,
                                const std::vector<workload_variant_t<Workload>>& variants,
                                const char* file = __builtin_FILE()) {
  using instance_t = workload_with_variants_t<Workload>;
  user_workload_kind_t& kind = add_user_workload_kind(
      name, settings,
      [](const user_workload_kind_t& instance_kind, const settings_t& values) -> workload_t* {
        return new instance_t(instance_kind, values);
      });
  for (const auto& variant : variants) {
    add_user_variant(kind, variant.name, variant.params, file,
                     [function = variant.function](workload_t& workload) -> call_t {
                       return [function, &instance = dynamic_cast<instance_t&>(workload)] {
                         (instance.*function)();
                       };
                     });
  }
  return true;
}

}  // namespace layerprof
