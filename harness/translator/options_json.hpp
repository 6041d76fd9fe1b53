#pragma once

#include "harness/memory/machine_json.hpp"
#include "harness/translator/interface.hpp"

namespace layerprof::translator {

// Reads the keys `cache`, `max_memory` (in bytes) and `deadline` (in nanoseconds on the monotonic
// clock) of `request`.
inline options_t parse_options(const nlohmann::json& request, size_t team_size) {
  team_size = std::min(team_size, max_simulated_threads);
  return {.machine = parse_machine(request.at("cache"), team_size),
          .team_size = team_size,
          .memory_limit = request.at("max_memory"),
          .deadline = request.at("deadline")};
}

}  // namespace layerprof::translator
