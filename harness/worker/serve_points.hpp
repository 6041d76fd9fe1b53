#pragma once

#include "harness/worker/operations.hpp"
#include "harness/worker/outputs.hpp"
#include "harness/worker/segments.hpp"

namespace layerprof {

// The main loop of a worker, both in the executable and in a Python process.
inline int serve_points(int argc, char** argv) {
  static fixture_t fixture;
  const auto bind_fixture = [](auto operation) {
    return std::bind_front(operation, std::ref(fixture));
  };
  return serve(argc, argv,
               {{"catalog", list_catalog},
                {"describe", describe_model},
                {"size", size_workload},
                {"probe", probe_counters},
                {"clock", report_clock},
                {"peak", report_peak},
                {"allow_tracing", allow_tracing},
                {"check", bind_fixture(check_point)},
                {"outputs", bind_fixture(save_outputs)},
                {"sample", bind_fixture(sample_point)},
                {"sample_program", bind_fixture(sample_program)},
                {"observe", bind_fixture(observe_point)},
                {"translate", bind_fixture(translate_segments)},
                {"time_segments", bind_fixture(time_segments)},
                {"count_segments", bind_fixture(count_segments)},
                {"parts", bind_fixture(time_parts)},
                {"instructions", bind_fixture(count_instructions)}});
}

}  // namespace layerprof
