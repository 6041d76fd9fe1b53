#include "harness/workloads/device.hpp"

#include <stdexcept>

namespace layerprof {
namespace {

std::vector<device_variant_t>& get_device_variants() {
  static std::vector<device_variant_t> variants;
  return variants;
}

std::vector<catalog_entry_t> list_device_variants() {
  std::vector<catalog_entry_t> entries;
  for (const device_variant_t& variant : get_device_variants()) entries.push_back(variant.entry);
  return entries;
}

}  // namespace

device_log_t& get_device_log() {
  static device_log_t log;
  return log;
}

bool add_device_variant(device_variant_t variant) {
  if (get_device_variants().empty()) add_workload_kind({"device", {}, {}, list_device_variants});
  get_device_variants().push_back(std::move(variant));
  return true;
}

const device_variant_t& find_device_variant(const std::string& workload, const std::string& name) {
  for (const device_variant_t& variant : get_device_variants()) {
    if (variant.entry.subject == workload && variant.entry.name == name) return variant;
  }
  throw std::invalid_argument("workload '" + workload + "' has no variant '" + name + "'");
}

}  // namespace layerprof
