// Counter sources for the operating system's resource accounting. They need no hardware counters.

#include <sys/resource.h>

#include "harness/counters/cpu_clock.hpp"
#include "harness/counters/source.hpp"

namespace layerprof {
namespace {

using enum cpu_clock_t;

template <bool PerThread>
class cpu_usage_t : public counter_source_t {
 public:
  explicit cpu_usage_t(events_t events) : events_(std::move(events)) {}

  counts_t read() override {
    // Reading a running thread's clock updates the process's clock.
    for (const pid_t id : threads_) read_cpu_seconds(exact, true, id);
    rusage usage{};
    getrusage(PerThread ? RUSAGE_THREAD : RUSAGE_SELF, &usage);
    counts_t counts;
    for (const std::string& event : events_) counts.push_back(read_event(event, usage));
    return counts;
  }

 private:
  static double read_event(const std::string& event, const rusage& usage) {
    if (event == "cpu_time") return read_cpu_seconds(exact, PerThread);
    if (event == "ticks") return read_cpu_seconds(all_ticks, PerThread);
    if (event == "user_ticks") return read_cpu_seconds(user_ticks, PerThread);
    if (event == "context_switches") return static_cast<double>(usage.ru_nvcsw + usage.ru_nivcsw);
    if (event == "page_faults") return static_cast<double>(usage.ru_minflt + usage.ru_majflt);
    throw std::runtime_error("unknown resource usage event " + event);
  }

  events_t events_;
  std::vector<pid_t> threads_ = PerThread ? std::vector<pid_t>() : list_thread_ids();
};

const bool added = add_counter_source<cpu_usage_t<true>>("system") &&
                   add_counter_source<cpu_usage_t<false>>("system:process");

}  // namespace
}  // namespace layerprof
