#pragma once

// The trials of the "check" operation, which detect a call that reuses the work of an earlier one.

#include <stdexcept>
#include <string_view>

#include "harness/worker/fixture.hpp"
#include "harness/worker/timing.hpp"

namespace layerprof {

// A workload that runs its trials itself, as a Python call does.
class inspectable_t {
 public:
  virtual ~inspectable_t() = default;
  virtual json inspect(const json& request) = 0;
};

inline std::vector<size_t> hash_results_of_call(fixture_t& fixture) {
  fixture.restore();
  time_calls(fixture.call(), 1);
  send_heartbeat();
  std::vector<size_t> hashes;
  for (const buffer_t& buffer : fixture.workload().buffers()) {
    const std::string_view bytes(static_cast<const char*>(buffer.data), buffer.bytes());
    if (buffer.is_result()) hashes.push_back(std::hash<std::string_view>{}(bytes));
  }
  return hashes;
}

// Times the `first` call after a `change`, which is "set_up" or "input", and a `later` call that
// repeats it.
inline json time_repeated_call(fixture_t& fixture, const json& request) {
  fixture.select(request);
  time_calls(fixture.call(), 1);  // other processes have used the caches since the last request
  if (request.at("change") == "set_up") {
    fixture.repeat_set_up();
  } else {
    fixture.advance_input();
  }
  const double first = time_calls(fixture.call(), 1);
  send_heartbeat();
  fixture.restore();
  return {{"first", first}, {"later", time_calls(fixture.call(), 1)}};
}

// Changes the input, integers included. With `compare_results`, a call precedes and follows the
// change, and the reply has `is_result_unchanged`.
inline json advance_input(fixture_t& fixture, const json& request) {
  fixture.select(request);
  if (!request.at("compare_results")) {
    fixture.advance_input();
    return json::object();
  }
  if (!fixture.has_integer_input()) return {{"is_result_unchanged", false}};
  const std::vector<size_t> before = hash_results_of_call(fixture);
  const bool is_changed = fixture.advance_input();
  return {{"is_result_unchanged", is_changed && hash_results_of_call(fixture) == before}};
}

inline json run_trial(fixture_t& fixture, const json& request) {
  const std::string trial = request.at("trial");
  if (trial == "time_repeated_call") return time_repeated_call(fixture, request);
  if (trial == "advance_input") return advance_input(fixture, request);
  if (!fixture.has_workload()) throw std::runtime_error("the worker has no call to inspect");
  return dynamic_cast<inspectable_t&>(fixture.workload()).inspect(request);
}

}  // namespace layerprof
