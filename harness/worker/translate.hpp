#pragma once

#include "harness/worker/fixture.hpp"

namespace layerprof {

// Counts one call under the translator. The reply has `report`, the translator's JSON as a string.
// With `check`, the translated call's outputs are compared with those of a native call, and
// `mismatch` describes any difference.
json translate_point(fixture_t& fixture, const json& request);

}  // namespace layerprof
