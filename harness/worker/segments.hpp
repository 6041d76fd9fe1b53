#pragma once

// The operations that measure a call by segment. The call marks its segments in the segment log.

#include "harness/counters/team_counters.hpp"
#include "harness/translator/interface.hpp"
#include "harness/worker/cache_flush.hpp"
#include "harness/worker/observation.hpp"
#include "harness/worker/segment_log.hpp"
#include "harness/worker/timing.hpp"
#include "harness/worker/translate.hpp"

namespace layerprof {

// Calls `run` while the log reads `meter`, and returns the log's reply.
inline json log_segments(size_t width, segment_log_t::meter_t meter, const call_t& run) {
  segment_log_t& log = get_segment_log();
  log.start(width, std::move(meter));
  try {
    run();
  } catch (...) {
    log.stop();
    throw;
  }
  return log.finish();
}

inline void make_marked_calls(fixture_t& fixture, const json& request, int call_count) {
  for (int k = 0; k < call_count; ++k) {
    fixture.restore();
    if (request.value("cold", false)) flush_caches();
    time_calls(fixture.call(), 1);
    send_heartbeat();
  }
}

// A segment's values are its seconds, and then the observer's totals for each thread of the team.
inline json time_segments(fixture_t& fixture, const json& request) {
  fixture.select(request);
  make_marked_calls(fixture, request, 1);
  const observation_t observation("openmp");
  observation.resume();
  const auto read_times = [&](std::span<double> values) {
    values[0] = read_clock_seconds();
    observation.read_thread_totals(values.subspan(1));
  };
  const json reply =
      log_segments(1 + fixture.team_size() * observer_t::thread_total_count, read_times,
                   [&] { make_marked_calls(fixture, request, request.at("calls")); });
  observation.pause();
  const json profile = observation.finish();
  return profile.contains("error") ? profile : reply;
}

// A segment's values are the hardware counts of `events`, for each thread of the team.
inline json count_segments(fixture_t& fixture, const json& request) {
  fixture.select(request);
  make_marked_calls(fixture, request, 1);
  const events_t events = request.at("events");
  const team_counters_t counters({{request.at("source"), events, false}}, fixture.team_size(),
                                 fixture.is_parallel());
  const auto read_counts = [&](std::span<double> values) {
    counters.pause();
    for (size_t thread = 0; const std::vector<reading_t>& readings : counters.read())
      std::ranges::copy(readings.at(0).counts, values.subspan(thread++ * events.size()).begin());
    counters.resume();
  };
  counters.resume();
  const json reply = log_segments(fixture.team_size() * events.size(), read_counts, [&] {
    make_marked_calls(fixture, request, request.at("calls"));
  });
  counters.pause();
  for (const std::vector<reading_t>& readings : counters.finish()) {
    if (!readings.at(0).error.empty()) throw std::runtime_error(readings[0].error);
  }
  return reply;
}

// translate_point(), with `segments` in its reply if the call `is_marked`. A segment's values are
// the instructions and the L1 misses of each thread of the team, and then those of all others.
inline json translate_segments(fixture_t& fixture, const json& request) {
  if (!request.value("is_marked", false)) return translate_point(fixture, request);
  void* library = dlopen(request.at("library").get<std::string>().c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto api = *static_cast<const translator::api_t*>(dlsym(library, "layerprof_translator"));
  const size_t team_size = request.at("team_size");
  const auto read_counts = [&](std::span<double> values) {
    for (size_t thread = 0; const translator::counts_t& counts : api.get_thread_counts()) {
      const size_t row = std::min(thread++, team_size);
      values[2 * row] += static_cast<double>(counts.instructions);
      values[2 * row + 1] += static_cast<double>(counts.l1_misses);
    }
  };
  fixture.select(request);
  json reply;
  const json segments = log_segments(2 * (team_size + 1), read_counts,
                                     [&] { reply = translate_point(fixture, request); });
  reply["segments"] = segments;
  return reply;
}

}  // namespace layerprof
