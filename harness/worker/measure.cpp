// The operations that time and count a point.

#include <omp.h>
#include <unistd.h>

#include <utility>

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#endif

#include "harness/counters/team_counters.hpp"
#include "harness/worker/cache_flush.hpp"
#include "harness/worker/calibration.hpp"
#include "harness/worker/layer_workloads.hpp"
#include "harness/worker/observation.hpp"
#include "harness/worker/operations.hpp"
#include "harness/worker/pages.hpp"
#include "harness/worker/timing.hpp"
#include "harness/workloads/device.hpp"

namespace layerprof {
namespace {

// Calibrates the cores of the first `threads` threads. If `threads` is 1, the others are not woken.
json calibrate_team(size_t threads) {
  if (threads == 0) return {};
  json::array_t cores(threads);
#pragma omp parallel num_threads(threads)
  {
    const calibration_t calibration = calibrate_core();
    cores[omp_get_thread_num()] = {{"hz", calibration.hz},
                                   {"adds_per_cycle", calibration.adds_per_cycle},
                                   {"run_queue_seconds", read_run_queue_seconds()}};
  }
  return {{"cores", cores}, {"barrier", threads > 1 ? json(time_barrier(threads)) : json()}};
}

// Returns the median kernel and transfer times, or an empty object if no call ran on a GPU.
json summarize_device_calls(std::vector<device_call_t>& calls) {
  if (calls.empty()) return json::object();
  const auto compute_median = [&](double device_call_t::* field) {
    const auto middle = calls.begin() + std::ssize(calls) / 2;
    std::ranges::nth_element(calls, middle, {}, field);
    return (*middle).*field;
  };
  return {{"device_time", compute_median(&device_call_t::kernels)},
          {"transfer_time", compute_median(&device_call_t::transfers)},
          {"device_memory", calls[0].bytes},
          {"is_single_precision", calls[0].is_single_precision}};
}

// Makes all but the last of the `warm_up_calls` after which the check found the time to be steady.
void skip_set_up_calls(fixture_t& fixture, const json& request) {
  for (int k = 1; k < request.value("warm_up_calls", 1); ++k) {
    time_calls(fixture.call(), 1);
    fixture.restore();
    send_heartbeat();
  }
}

// If a worker serves several rounds of a CNN workload, each request has a `placement`. The tensors
// of the previous request's workload move whenever it changes.
void vary_placement(const fixture_t& fixture, const json& request) {
  static size_t previous_placement = 0;
  if (!request.contains("placement")) return;
  const size_t placement = request.at("placement");
  if (std::exchange(previous_placement, placement) == placement || !fixture.has_workload()) return;
  for (const buffer_t& buffer : fixture.workload().buffers()) move_to_new_pages(buffer, placement);
}

// Times a point's calls, each of which starts from the same state as the checked call.
class call_sampler_t {
 public:
  call_sampler_t(fixture_t& fixture, const json& request) : fixture_(fixture), request_(request) {
    fixture.select(request);
    if (request.value("has_thread_pool", false)) wait_for_idle_threads();
    if (request.at("warm_up")) {
      skip_set_up_calls(fixture, request);
      calls_per_sample =
          warm_up(make_timed_call([] {}, [] {}), request.value("expected_seconds", 0.0));
    }
  }

  // Returns the duration of each sample. `meter` runs only during the calls, not during their
  // preparation.
  template <class Meter>
  std::vector<double> sample(Meter& meter) {
    const timed_call_t calls = make_timed_call([&] { meter.pause(); }, [&] { meter.resume(); });
    meter.resume();
    std::vector<double> samples = take_samples(calls, calls_per_sample, request_.at("seconds"));
    meter.pause();
    return samples;
  }

  size_t calls_per_sample = 1;

 private:
  timed_call_t make_timed_call(const call_t& pause, const call_t& resume) {
    const bool cold = request_.value("cold", false);
    if (!cold && !fixture_.needs_restoring()) return {fixture_.call(), {}};
    return {fixture_.call(), [=, this] {
              pause();
              if (!std::exchange(is_restored_, false)) fixture_.restore();
              if (cold) flush_caches();
              resume();
            }};
  }

  fixture_t& fixture_;
  const json& request_;
  // select() has restored the snapshot. It does not count under `restore_by_set_up`, because the
  // first set_up() does not pre-fault the output pages.
  bool is_restored_ = !request_.value("restore_by_set_up", false);
};

}  // namespace

json sample_point(fixture_t& fixture, const json& request) {
  vary_placement(fixture, request);
  get_device_log().is_timed = true;
  call_sampler_t sampler(fixture, request);
  get_device_log().calls.clear();  // the first warm-up call included creating the CUDA context
  std::vector<counter_request_t> counter_requests;
  for (const json& counter : request.at("counters")) {
    counter_requests.push_back(
        {counter.at("source"), counter.at("events"), counter.at("process_wide")});
  }
  const size_t calibrated_threads =
      std::min(request.at("calibrate").get<int>(), fixture.team_size());

  team_counters_t counters(counter_requests, fixture.team_size(), fixture.is_parallel());
  const fault_meter_t fault_meter;
  json reply = {{"calls", sampler.calls_per_sample},
                {"before", calibrate_team(calibrated_threads)}};
  const double start = read_clock_seconds();
  reply["seconds"] = sampler.sample(counters);
  reply["elapsed"] = read_clock_seconds() - start;
  reply["after"] = calibrate_team(calibrated_threads);
  reply["faulted_bytes"] = fault_meter.get_faulted_bytes();
  reply["device"] = summarize_device_calls(get_device_log().calls);
  get_device_log().is_timed = false;
  const auto readings = counters.finish();
  reply["readings"] = json::array();
  for (size_t thread = 0; thread < readings.size(); ++thread) {
    for (const auto& [counts, error] : readings[thread]) {
      reply["readings"][thread].push_back({{"counts", counts}, {"error", error}});
    }
  }
  return reply;
}

json observe_point(fixture_t& fixture, const json& request) {
  call_sampler_t sampler(fixture, request);
  observation_t observation(request.at("probe"));
  const std::vector<double> samples = sampler.sample(observation);
  json reply = observation.finish();
  reply.update({{"calls", sampler.calls_per_sample}, {"seconds", samples}});
  return reply;
}

// Times each part of a CNN call. Parts run in execution order, so each sees the same cache state as
// in a complete call.
json time_parts(fixture_t& fixture, const json& request) {
  fixture.select(request);
  const std::vector<part_t> parts = dynamic_cast<cnn_workload_t&>(fixture.workload()).get_parts();
  if (request.at("warm_up")) {
    skip_set_up_calls(fixture, request);
    fixture.call()();
  }

  std::vector<std::vector<double>> seconds(parts.size());
  const double end = read_clock_seconds() + request.at("seconds").get<double>();
  do {
    fixture.restore();
    if (request.value("cold", false)) flush_caches();
    for (size_t k = 0; k < parts.size(); ++k) seconds[k].push_back(time_calls(parts[k].call, 1));
  } while (read_clock_seconds() < end);
  json timings = json::array();
  for (size_t k = 0; k < parts.size(); ++k) {
    timings.push_back({{"layer", parts[k].layer},
                       {"layer_type", parts[k].layer_type},
                       {"function", parts[k].function},
                       {"seconds", seconds[k]}});
  }
  return {{"parts", timings}};
}

// Runs one call under Callgrind, whose thread numbers differ from OpenMP's. Each thread first
// writes a dump labelled with its OpenMP number; then the call is dumped for all threads.
json count_instructions([[maybe_unused]] fixture_t& fixture, [[maybe_unused]] const json& request) {
#if __has_include(<valgrind/callgrind.h>)
  // Toggling instrumentation makes Valgrind retranslate all code, which takes longer than an
  // instrumented set-up of a small workload.
  if (!request.value("keep_instrumentation", false)) CALLGRIND_STOP_INSTRUMENTATION;
  fixture.select(request);
  if (request.at("warm_up")) {
    skip_set_up_calls(fixture, request);
    time_calls(fixture.call(), 1);
    fixture.restore();
  }
  if (request.value("has_thread_pool", false)) wait_for_idle_threads();
  CALLGRIND_START_INSTRUMENTATION;
  // These dumps also clear the counts of the warm-up's PLT jumps, which "zero" does not reset.
#pragma omp parallel num_threads(fixture.team_size())
  {
    const std::string label = "thread " + std::to_string(omp_get_thread_num());
    CALLGRIND_DUMP_STATS_AT(label.c_str());
  }
  usleep(2000);  // lets the team's threads block again
  VALGRIND_MONITOR_COMMAND("zero");
  fixture.call()();
  VALGRIND_MONITOR_COMMAND("dump call");
  exit_if_forked();
  return json::object();
#else
  throw std::runtime_error("layerprof was built without Valgrind's headers");
#endif
}

}  // namespace layerprof
