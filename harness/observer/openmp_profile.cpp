// The "openmp" probe: a breakdown of the time of each thread and each parallel region, from OpenMP
// events.
//
// Time at a barrier, including a region's implicit barrier, counts as barrier time until the last
// thread arrives and the last task ends. The runtime's time after that, and its time to start an
// implicit task, create a task or assign a chunk, counts as fork/join time.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <span>
#include <utility>

#include "harness/observer/interface.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {
namespace {

using openmp::event_t;

constexpr size_t max_threads = 1024;
constexpr size_t max_timeline_spans = 500;  // per thread
// A thread works alone between two barriers if no other has this fraction of its work. Shorter
// intervals than min_solo_seconds are not examined, because that reads every thread's record.
constexpr double max_solo_work_ratio = 0.02, min_solo_seconds = 20e-6;

double read_clock() {
  static const auto start = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double measure_clock_cost() {
  constexpr int reading_count = 32;
  double min_cost = 1;
  for (int attempt = 0; attempt < reading_count; ++attempt) {
    const double start = read_clock();
    for (int k = 1; k < reading_count; ++k) read_clock();
    min_cost = std::min(min_cost, (read_clock() - start) / reading_count);
  }
  return min_cost;
}

struct times_t {
  double work_time = 0, barrier_time = 0, lock_time = 0, fork_join_time = 0;

  double sum() const { return work_time + barrier_time + lock_time + fork_join_time; }
  void operator+=(const times_t& other) {
    work_time += other.work_time;
    barrier_time += other.barrier_time;
    lock_time += other.lock_time;
    fork_join_time += other.fork_join_time;
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(times_t, work_time, barrier_time, lock_time, fork_join_time)

struct span_t {
  size_t region;  // the region's index in execution order
  double start, end;
};

// One thread's measurements in the current parallel region.
struct alignas(128) thread_record_t {
  // A call into the OpenMP runtime. Tasks may run inside it and make nested calls.
  struct runtime_call_t {
    double start, accounted_before;
  };

  times_t times;
  double start = 0, work_start = 0, work_end = 0;
  double clock_overhead = 0;  // the cost of reading the clock
  size_t barriers_passed = 0;
  double release_time = 0, work_at_release = 0;  // when it left the previous barrier
  std::array<double, 2> work_since_barrier{};    // double-buffered by barriers_passed
  int open_tasks = 0;
  double tasks = 0, longest_task = 0;  // the longest uninterrupted work interval in a task
  std::vector<runtime_call_t> calls;
  double criticals = 0, locks = 0, barriers = 0, chunks = 0;  // totals over all regions
  std::vector<span_t> timeline;

  double get_accounted_time() const { return times.sum() + clock_overhead; }
  void store_work_since_barrier() {
    work_since_barrier[barriers_passed % 2] = times.work_time - work_at_release;
  }
};

struct totals_t {
  double calls = 0, time = 0, tasks = 0, longest_task = 0, solo_time = 0;
  times_t times;
};

thread_local size_t current_thread_number = 0;
// The depth of implicit and explicit tasks. A region nested in a team of one thread counts as that
// thread's work.
thread_local int nesting_depth = 0;

class openmp_probe_t : public probe_t {
 public:
  void set_running(bool running) override {
    observed_seconds_ += running ? -read_clock() : read_clock();
    if (running && first_start_ < 0) first_start_ = read_clock();
  }

  void on_event_begin(event_t event, const void* object) override {
    if (event == event_t::unsupported) unsupported_construct_ = static_cast<const char*>(object);
    if (event == event_t::region && nesting_depth == 0) open_region();
    if (unsupported_construct_ != nullptr || !is_open_) return;
    if (event == event_t::implicit_task && nesting_depth++ == 0) begin_implicit_task();
    thread_record_t& record = thread_records_[current_thread_number];
    if (event == event_t::task) {
      ++nesting_depth;
      ++record.open_tasks;
      record.work_start = read_clock();
    } else if (is_timed_call(event)) {
      const double start = stop_work(record);
      record.calls.push_back({start, record.get_accounted_time()});
      if (event == event_t::barrier) record_arrival(record);
    }
  }

  void on_event_end(event_t event, const void* object) override {
    if (unsupported_construct_ != nullptr || !is_open_) return;
    thread_record_t& record = thread_records_[current_thread_number];
    if (event == event_t::region && nesting_depth == 0) close_region(object);
    if (event == event_t::implicit_task && --nesting_depth == 0) {
      stop_work(record);
      record.store_work_since_barrier();
    }
    if (event == event_t::task) {
      --nesting_depth;
      stop_work(record);
      record_arrival(record);
      --record.open_tasks;
      record.tasks += 1;
    } else if (is_timed_call(event)) {
      account_runtime_call(event, record);
    }
    if (event == event_t::try_lock) record.locks += 1;
  }

  json finish() override {
    if (is_open_ && unsupported_construct_ == nullptr)
      unsupported_construct_ = "a parallel region that does not end";
    if (unsupported_construct_ != nullptr)
      return {{"error", unsupported_construct_.load()}, {"unsupported", true}};
    json reply = {{"regions", json::array()}, {"timeline", json::array()}};
    for (size_t thread = 0; thread < by_thread_.size(); ++thread) {
      const thread_record_t& record = thread_records_[thread];
      json& row = reply["threads"][thread] = by_thread_[thread].times;
      row.update({{"regions", by_thread_[thread].calls},
                  {"criticals", record.criticals},
                  {"locks", record.locks},
                  {"barriers", record.barriers},
                  {"chunks", record.chunks},
                  {"serial_time", observed_seconds_ - by_thread_[thread].time}});
      for (const span_t& span : record.timeline) {
        reply["timeline"].push_back({thread, span.region, span.start, span.end});
      }
    }
    for (const auto& [code, totals] : by_region_) {
      json row = totals.times;
      row.update({{"code", code},
                  {"calls", totals.calls},
                  {"time", totals.time},
                  {"tasks", totals.tasks},
                  {"solo_time", totals.solo_time},
                  {"longest_task_time", totals.longest_task}});
      reply["regions"].push_back(row);
    }
    for (const auto& [code, span] : first_regions_) {
      reply["first_regions"].push_back({*code, span.start, span.end});
    }
    reply["start"] = first_start_;
    return reply;
  }

  void read_thread_totals(std::span<double> totals) const override {
    constexpr size_t width = observer_t::thread_total_count;
    for (size_t thread = 0; thread < std::min(by_thread_.size(), totals.size() / width); ++thread) {
      const times_t& times = by_thread_[thread].times;
      const std::array<double, width> values = {by_thread_[thread].calls, times.work_time,
                                                times.barrier_time, times.lock_time,
                                                times.fork_join_time};
      std::ranges::copy(values, totals.subspan(thread * width).begin());
    }
  }

 private:
  using region_map_t = std::map<json, totals_t>;  // by library and address within it

  // The address is resolved at once, because its library may be unloaded later.
  region_map_t::value_type& find_region(const void* code) {
    if (std::exchange(seen_unload_count_, unload_count) != unload_count) by_address_.clear();
    auto*& region = by_address_[code];
    if (region == nullptr) {
      region =
          &*by_region_.try_emplace(resolve_address(reinterpret_cast<std::uintptr_t>(code))).first;
    }
    return *region;
  }

  static bool is_timed_call(event_t event) {
    return nesting_depth > 0 && event != event_t::region && event != event_t::implicit_task &&
           event != event_t::first_chunk && event != event_t::chunk_assigned &&
           event != event_t::try_lock;
  }

  void open_region() {
    if (is_open_.exchange(true))
      unsupported_construct_ = "parallel regions opened concurrently by several threads";
    region_start_ = read_clock();
  }

  void begin_implicit_task() {
    current_thread_number = std::min<size_t>(openmp::thread_number(), max_threads - 1);
    if (current_thread_number == 0) team_size_ = std::min<size_t>(openmp::team_size(), max_threads);
    thread_record_t& record = thread_records_[current_thread_number];
    record.times = {};
    record.clock_overhead = record.tasks = record.longest_task = record.work_at_release = 0;
    record.barriers_passed = 0;
    record.start = record.work_start = record.release_time = read_clock();
  }

  double stop_work(thread_record_t& record) const {
    record.work_end = read_clock();
    record.times.work_time += record.work_end - record.work_start;
    if (record.open_tasks > 0) {
      record.longest_task = std::max(record.longest_task, record.work_end - record.work_start);
    }
    if (record.timeline.size() < max_timeline_spans) {
      record.timeline.push_back({regions_closed_, record.work_start, record.work_end});
    }
    return record.work_end;
  }

  // Adds the time for which one thread worked alone before the barrier that thread 0 has left.
  void account_solo_work(double release_time) {
    const thread_record_t& main_record = thread_records_[0];
    if (team_size_ < 2 || release_time - main_record.release_time < min_solo_seconds) return;
    double longest = 0, second_longest = 0;
    for (const thread_record_t& record : std::span(thread_records_).first(team_size_)) {
      const double work = record.work_since_barrier[main_record.barriers_passed % 2];
      second_longest = std::max(second_longest, std::min(longest, work));
      longest = std::max(longest, work);
    }
    if (second_longest < max_solo_work_ratio * longest) solo_time_ += longest - second_longest;
  }

  void record_arrival(thread_record_t& record) {
    record.store_work_since_barrier();
    last_arrival_[record.barriers_passed % 2].store(record.work_end, std::memory_order_relaxed);
  }

  // Two clock readings surround a runtime call. The cost of one falls inside the call and that of
  // the other in the work time. Both are subtracted, since neither is caused by the kernel.
  void account_runtime_call(event_t event, thread_record_t& record) {
    const double end = record.work_start = read_clock();
    const auto [start, accounted_before] = record.calls.back();
    record.calls.pop_back();
    double cost = end - start - (record.get_accounted_time() - accounted_before) - clock_cost_;
    record.times.work_time -= clock_cost_;
    record.clock_overhead += 2 * clock_cost_;
    if (event == event_t::barrier || event == event_t::wait) {
      const auto& last = last_arrival_[record.barriers_passed % 2];
      const double release_time =
          event == event_t::wait ? 0 : end - last.load(std::memory_order_relaxed);
      const double wait = std::max(0.0, cost - release_time);
      record.times.barrier_time += wait;
      cost -= wait;
    }
    const bool is_lock_event =
        event == event_t::critical || event == event_t::lock || event == event_t::unlock;
    (is_lock_event ? record.times.lock_time : record.times.fork_join_time) += cost;
    record.criticals += event == event_t::critical ? 1 : 0;
    record.locks += event == event_t::lock ? 1 : 0;
    record.chunks += event == event_t::next_chunk ? 1 : 0;
    if (event != event_t::barrier) return;
    if (current_thread_number == 0) account_solo_work(end);
    record.barriers += 1;
    record.barriers_passed += 1;
    record.release_time = end;
    record.work_at_release = record.times.work_time;
  }

  void close_region(const void* code) {
    const double end = read_clock();
    const auto team = std::span(thread_records_).first(team_size_);
    const double last = std::ranges::max_element(team, {}, &thread_record_t::work_end)->work_end;
    by_thread_.resize(std::max(by_thread_.size(), team.size()));
    auto& [resolved_code, region] = find_region(code);
    if (team[0].barriers_passed > 0) account_solo_work(end);
    region.solo_time += std::exchange(solo_time_, 0);
    region.calls += 1;
    region.longest_task +=
        std::ranges::max_element(team, {}, &thread_record_t::longest_task)->longest_task;
    region.time += end - region_start_;
    for (size_t thread = 0; thread < team.size(); ++thread) {
      const thread_record_t& record = team[thread];
      times_t times = record.times;
      times.barrier_time += last - record.start - record.get_accounted_time();
      times.fork_join_time += (record.start - region_start_) + (end - last);
      region.times += times;
      region.tasks += record.tasks;
      by_thread_[thread].times += times;
      by_thread_[thread].calls += 1;
      by_thread_[thread].time += end - region_start_;
    }
    if (regions_closed_ < max_timeline_spans) {
      first_regions_.emplace_back(&resolved_code, span_t{regions_closed_, region_start_, end});
    }
    ++regions_closed_;
    is_open_ = false;
  }

  std::array<thread_record_t, max_threads> thread_records_;
  // Double-buffered, because one thread may reach the next barrier before another has left this
  // one.
  alignas(128) std::array<std::atomic<double>, 2> last_arrival_{};
  alignas(128) std::atomic<const char*> unsupported_construct_ = nullptr;
  std::atomic<bool> is_open_ = false;
  double clock_cost_ = measure_clock_cost();
  size_t regions_closed_ = 0;
  // Only the thread that starts regions accesses the remaining members.
  alignas(128) double region_start_ = 0;
  double solo_time_ = 0;  // in the open region
  size_t team_size_ = 1;
  double observed_seconds_ = 0, first_start_ = -1;  // seconds
  std::vector<totals_t> by_thread_{1};
  region_map_t by_region_;
  std::map<const void*, region_map_t::value_type*> by_address_;
  size_t seen_unload_count_ = 0;
  std::vector<std::pair<const json*, span_t>> first_regions_;
};

const bool added = add_probe<openmp_probe_t>("openmp");

}  // namespace
}  // namespace layerprof::observer
