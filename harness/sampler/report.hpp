#pragma once

#include <nlohmann/json.hpp>

#include "harness/sampler/profile.hpp"

namespace layerprof::sampler {

using json = nlohmann::json;

// Returns {module, address, locations}. Each location is [function, file, line], innermost first.
json describe_frame(const code_address_t& code);

// Returns the samples within `ranges` as `threads`, `frames` and `stacks`. A stack has the index of
// its `thread`, a `state`, a `system_call`, the indices of its `frames` from the innermost,
// `is_complete`, a `count` of samples, the `seconds` that they stand for, and `elapsed_seconds`
// (see sample_total_t). `started_thread_count` is of the threads that start within `ranges`.
// `sampled_time` is the CPU time that all samples in known code stand for, within `ranges` or not.
json describe_profile(const profile_t& profile, std::span<const time_range_t> ranges);

}  // namespace layerprof::sampler
