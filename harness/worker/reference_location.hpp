#pragma once

#include "harness/check/stored_reference.hpp"
#include "harness/worker/layer_workloads.hpp"
#include "harness/worker/protocol.hpp"

namespace layerprof {

// Returns where the reference results of `part` are shared by the points of `request`'s problem.
inline reference_location_t locate_reference(const json& request, const part_t& part) {
  const json key = json::array(
      {request.at("workload"), request.value("input", "first"), part.layer, part.function});
  return {request.value("reference_directory", ""), key.dump()};
}

}  // namespace layerprof
