// The "usage" probe: the CPU time and hardware counts of each thread of a program. LAYERPROF_EVENTS
// is the space-separated list of events.

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <iterator>
#include <sstream>

#include "harness/counters/cpu_clock.hpp"
#include "harness/counters/source.hpp"
#include "harness/observer/denormals.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {
namespace {

events_t read_requested_events() {
  const char* text = std::getenv("LAYERPROF_EVENTS");
  std::istringstream words(text != nullptr ? text : "");
  return {std::istream_iterator<std::string>(words), {}};
}

class usage_probe_t : public probe_t {
 public:
  usage_probe_t() {
    for_each_thread([&](const thread_t& thread) { start_counters(thread); });
  }

  void on_thread_start(const thread_t& thread) override { start_counters(thread); }
  void on_thread_exit(const thread_t& thread) override { record_usage(thread); }

  void on_event_begin(openmp::event_t event, const void* /*object*/) override {
    if (event != openmp::event_t::implicit_task || openmp::thread_number() != 0) return;
    max_team_size_ = std::max(max_team_size_.load(), openmp::team_size());
  }

  // OpenMP's threads do not exit before the reply is written.
  void on_event_end(openmp::event_t event, const void* /*object*/) override {
    if (event == openmp::event_t::implicit_task) record_denormal_flag();
  }

  json finish() override {
    for_each_thread([&](const thread_t& thread) { record_usage(thread); });
    json threads = json::array();
    for (auto& [slot, row] : by_slot_) threads.push_back(row);
    rusage process{};
    getrusage(RUSAGE_SELF, &process);
    return {{"threads", threads},
            {"max_team_size", max_team_size_.load()},
            {"runtime_count", openmp::count_runtimes()},
            {"page_faults", process.ru_minflt + process.ru_majflt},
            {"had_denormal", had_denormal_.load()},
            {"counter_error", counter_error_}};
  }

 private:
  // Must run on `thread`, because counters count the thread that opens them.
  void start_counters(const thread_t& thread) {
    if (events_.empty()) return;
    try {
      if (thread.id != gettid())
        throw std::runtime_error("a library started a thread before the observer was initialized");
      auto& [counters, start] = open_counters_[thread.id];
      counters = open_counters("perf_event", events_);
      start = counters->read();
    } catch (const std::exception& error) {
      counter_error_ = error.what();
    }
  }

  void record_denormal_flag() {
    if (!had_denormal_ && has_denormal_flag()) had_denormal_ = true;
  }

  void record_usage(const thread_t& thread) {
    record_denormal_flag();
    json& row = by_slot_[thread.slot];
    row["slot"] = thread.slot;
    row["number"] = std::max(thread.openmp_number, row.value("number", -1));
    const auto accumulate = [&](const std::string& name, double value) {
      row[name] = row.value(name, 0.0) + value;
    };
    accumulate("cpu_time", read_cpu_seconds(cpu_clock_t::exact, true, thread.id));
    accumulate("ticks", read_cpu_seconds(cpu_clock_t::all_ticks, true, thread.id));
    accumulate("user_ticks", read_cpu_seconds(cpu_clock_t::user_ticks, true, thread.id));
    const auto entry = open_counters_.extract(thread.id);
    if (!entry || !counter_error_.empty()) return;
    try {
      const counts_t end = entry.mapped().first->read();
      for (size_t k = 0; k < end.size(); ++k)
        accumulate(events_[k], end[k] - entry.mapped().second[k]);
    } catch (const std::exception& error) {
      counter_error_ = error.what();
    }
  }

  events_t events_ = read_requested_events();
  std::map<pid_t, std::pair<std::unique_ptr<counter_source_t>, counts_t>> open_counters_;
  std::map<int, json> by_slot_;
  std::atomic<int> max_team_size_ = 0;
  std::atomic<bool> had_denormal_ = false;
  std::string counter_error_;  // empty unless the counts are incomplete
};

const bool added = add_probe<usage_probe_t>("usage");

}  // namespace
}  // namespace layerprof::observer
