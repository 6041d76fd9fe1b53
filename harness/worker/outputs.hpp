#pragma once

// The "outputs" operation, which saves a call's results for a comparison between builds.

#include <algorithm>
#include <fstream>

#include "harness/worker/fixture.hpp"

namespace layerprof {

// Calls a new workload instance once, and writes its result buffers consecutively to the file
// `path`.
inline json save_outputs(fixture_t& fixture, const json& request) {
  fixture.discard();
  fixture.select(request);
  for (const buffer_t& buffer : fixture.workload().buffers()) {
    if (buffer.use == use_t::write)
      std::fill_n(static_cast<char*>(buffer.data), buffer.bytes(), '\0');
  }
  fixture.call()();
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(request.at("path").get<std::string>(), std::ios::binary);
  json::array_t buffers;
  for (const buffer_t& buffer : fixture.workload().buffers()) {
    if (!buffer.is_result()) continue;
    file.write(static_cast<const char*>(buffer.data), static_cast<std::streamsize>(buffer.bytes()));
    // NumPy's character for each scalar_type_t::kind, and 'b' for bfloat16, which it lacks.
    const std::string kind(1, std::string_view("fiuVfb").at(buffer.scalar_type.kind));
    buffers.push_back({{"name", buffer.name},
                       {"dtype", kind + std::to_string(buffer.scalar_type.bytes)},
                       {"count", buffer.scalar_count()}});
  }
  file.close();
  return {{"buffers", buffers}};
}

}  // namespace layerprof
