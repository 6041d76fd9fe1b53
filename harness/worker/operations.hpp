#pragma once

// The operations of a native worker. Each takes a request and returns its reply (protocol.hpp).

#include "harness/worker/fixture.hpp"
#include "harness/worker/protocol.hpp"

namespace layerprof {

// catalog.cpp: operations that run no kernel.
json list_catalog(const json& request);
json describe_model(const json& request);
json size_workload(const json& request);

// machine.cpp: operations on the machine and on this process.
json probe_counters(const json& request);
json report_clock(const json& request);
json report_peak(const json& request);
json allow_tracing(const json& request);

// check.cpp and measure.cpp: operations on one point.
json check_point(fixture_t& fixture, const json& request);
json sample_point(fixture_t& fixture, const json& request);
json observe_point(fixture_t& fixture, const json& request);
json time_parts(fixture_t& fixture, const json& request);
json count_instructions(fixture_t& fixture, const json& request);

// program.cpp: sample_point() for a program. The reply also describes each of the `runs`. If one of
// them cannot finish, it has only a `failed_prepare` or an `unfinished_run`.
json sample_program(fixture_t& fixture, const json& request);

}  // namespace layerprof
