#pragma once

// The registry and the call log of GPU variants. This header does not depend on CUDA; cuda.hpp
// does.

#include "harness/workloads/workload.hpp"

namespace layerprof {

// The measurements of one timed call.
struct device_call_t {
  double kernels, transfers;  // seconds, measured with CUDA events
  size_t bytes;               // allocated device memory
  bool is_single_precision;   // the buffers contain floats or halves, and no doubles
};

struct device_log_t {
  bool is_timed = false;  // false while calls are being checked; those are not logged
  std::vector<device_call_t> calls;
  // The check reads and resets these.
  double context_seconds = 0;  // spent creating the CUDA context
  std::string stray_write;     // describes a checked call's write outside its device buffers
};

device_log_t& get_device_log();

struct device_variant_t {
  catalog_entry_t entry;
  // Returns the call for a workload instance, given the settings that it was constructed with.
  // Empty for a layer's variant.
  std::function<call_t(workload_t&, const settings_t&)> bind{};
};

// Registers `variant`. The catalog lists all GPU variants under the kind "device".
bool add_device_variant(device_variant_t variant);

// Returns the GPU variant `name` of `workload`. Throws std::invalid_argument if there is none.
const device_variant_t& find_device_variant(const std::string& workload, const std::string& name);

}  // namespace layerprof
