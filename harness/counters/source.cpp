#include "harness/counters/source.hpp"

#include <filesystem>
#include <stdexcept>

namespace layerprof {

std::map<std::string, counter_factory_t>& get_counter_registry() {
  static std::map<std::string, counter_factory_t> sources;
  return sources;
}

std::unique_ptr<counter_source_t> open_counters(const std::string& source, const events_t& events) {
  const auto entry = get_counter_registry().find(source);
  if (entry == get_counter_registry().end())
    throw std::runtime_error("counter source " + source + " is not loaded");
  return entry->second(events);
}

std::vector<pid_t> list_thread_ids() {
  std::vector<pid_t> ids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    ids.push_back(std::stoi(entry.path().filename()));
  }
  return ids;
}

}  // namespace layerprof
