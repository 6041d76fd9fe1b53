#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/workloads/buffer.hpp"
#include "layers/settings.hpp"
#include "layers/variant.hpp"

namespace layerprof {

// The amount of work in one call. Fields that are left at zero are not reported.
struct work_t {
  double memory = 0;  // bytes that set_up() allocates; checked against free memory beforehand
  double flops = 0;   // floating-point operations
  double items = 0;   // units for the reported rate, such as iterations, pairs or particles
  double bytes = 0;   // bytes that a call must transfer; by default, each buffer once
  size_t terms = 1;   // terms in the longest sum of one output, which bounds its rounding error
};

// One call of a variant, bound to its workload instance.
using call_t = std::function<void()>;

// The base class of everything that the harness measures.
//
// A derived class's constructor reads its settings and must not allocate the buffers, because
// work() is called first to check that they fit in memory. See add_workload.hpp for registration.
class workload_t {
 public:
  settings_t params;  // the values of the [params] keys that the current variant declared
  std::string impl;   // the name of the current user variant, so that work() can depend on it
  bool overrides_check = true;  // set to false by the default check()

  virtual ~workload_t() = default;

  // Returns the amount of work in one call. It may be called before set_up().
  virtual work_t work() = 0;
  // Allocates and initializes the buffers. A repeated call must restore all state that a call
  // modifies.
  virtual void set_up() = 0;
  // Returns the memory that a call uses, in the same order every time.
  virtual std::vector<buffer_t> buffers() = 0;
  // Optionally validates the result of the latest call, in addition to the comparison with the
  // reference. Returns a description of the error, or an empty string if the result is correct.
  virtual std::string check() {
    overrides_check = false;
    return {};
  }

  // Return the call of the variant `name`, and that of the reference. add_workload() implements
  // both.
  virtual call_t variant(const std::string& name) = 0;
  virtual call_t reference() = 0;
};

// A variant's entry in the catalog.
struct catalog_entry_t {
  std::string subject;  // a layer type, or a workload's name
  std::string function;
  std::string name;
  variant_traits_t traits;
};

// A registered workload: its factory and its variants.
struct workload_kind_t {
  std::string name;
  std::vector<std::string> settings;  // the keys of [params] that its constructor reads
  std::function<std::unique_ptr<workload_t>(const settings_t&)> make;
  std::function<std::vector<catalog_entry_t>()> variants;
};

// Returns the registered kinds. A name occurs twice if its file was compiled with flags that relax
// floating-point semantics: first without those flags, for the reference, and then with them.
const std::vector<workload_kind_t>& get_workload_kinds();
bool add_workload_kind(workload_kind_t kind);

// Constructs the most recently registered kind called `name`. Throws std::invalid_argument if there
// is none.
std::unique_ptr<workload_t> make_workload(const std::string& name, const settings_t& settings);

// Returns a call that runs the reference of the first kind called `name` on the buffers of
// `workload`. It is empty if `name` is registered only once.
call_t make_strict_reference(const std::string& name, const settings_t& settings,
                             workload_t& workload);

}  // namespace layerprof
