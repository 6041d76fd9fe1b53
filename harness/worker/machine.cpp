#include <omp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "harness/counters/perf_event.hpp"
#include "harness/peaks/latency.hpp"
#include "harness/peaks/peaks.hpp"
#include "harness/worker/calibration.hpp"
#include "harness/worker/operations.hpp"
#include "layers/isa.hpp"

namespace layerprof {

namespace {

constexpr size_t line_bytes = 64, line_count = 1 << 14;  // 1 MiB, much larger than any L1

counts_t count_probe_loop(counter_source_t& counters) {
  counts_t counts = counters.read();
  void* mapping = mmap(nullptr, line_count * line_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* bytes = static_cast<volatile char*>(mapping);
  for (int pass = 0; pass < 8; ++pass) {
    for (size_t k = 0; k < line_count; ++k)
      bytes[k * line_bytes] = static_cast<char>(bytes[k * line_bytes] + 1);
  }
  const counts_t after = counters.read();
  munmap(mapping, line_count * line_bytes);
  for (size_t event = 0; event < counts.size(); ++event)
    counts[event] = after[event] - counts[event];
  return counts;
}

}  // namespace

// Counts a loop with known behavior on each CPU in the request's `cpus`. Some virtual machines
// accept any event and then read zero, as do the cores of a hybrid processor that lack the event.
json probe_counters(const json& request) try {
  const auto counters = open_counters(request.at("source"), request.at("events"));
  json::array_t counts;
  for (const int cpu : request.at("cpus")) {
    cpu_set_t affinity;
    CPU_ZERO(&affinity);
    CPU_SET(cpu, &affinity);
    sched_setaffinity(0, sizeof(affinity), &affinity);
    counts.emplace_back(count_probe_loop(*counters));
  }
  return {{"counts", counts}, {"lines", line_count}, {"hybrid", is_hybrid_cpu()}};
} catch (const counter_error_t& error) {
  return {{"failure", error.what()}, {"errno", error.error_number}};
} catch (const std::invalid_argument& error) {
  return {{"failure", error.what()}, {"unknown_event", true}};
}

json report_clock(const json& /*request*/) {
  return {{"hz", calibrate_core().hz}};
}

// Measures latencies if the request has `cache_bytes`, bytes per second if it has `bytes`, and
// floating-point operations per second otherwise.
// Under Yama a process is otherwise traced only by its ancestors. Without Yama the call just fails.
json allow_tracing(const json& request) {
  prctl(PR_SET_PTRACER, request.at("client_pid").get<unsigned long>());
  return {{"pid", getpid()}};
}

json report_peak(const json& request) {
  use_isa(request.value("isa", available_isas().front()));
  omp_set_num_threads(request.at("threads"));
  if (request.contains("cache_bytes")) {
    const auto [latency, stream_time] = measure_line_costs(request["cache_bytes"]);
    return {{"line_latency", latency},
            {"line_stream_time", stream_time},
            {"region_latency", measure_region_latency()}};
  }
  const double seconds = request.at("seconds");
  return {{"rate", request.contains("bytes")
                       ? measure_peak_bandwidth(request["bytes"].get<size_t>(), seconds)
                       : measure_peak_flops(request.at("dtype") == "f32", seconds)}};
}

}  // namespace layerprof
