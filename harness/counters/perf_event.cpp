// Hardware counters through perf_event_open, for processors that PAPI has no presets for.

#include "harness/counters/perf_event.hpp"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>

namespace layerprof {
namespace {

struct kernel_event_t {
  std::uint32_t type;
  std::uint64_t config;
};

constexpr kernel_event_t make_read_miss_event(std::uint64_t cache) {
  return {PERF_TYPE_HW_CACHE,
          cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16};
}

// The presets that have a generic kernel event.
const std::map<std::string, kernel_event_t> presets = {
    {"PAPI_TOT_INS", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}},
    {"PAPI_TOT_CYC", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES}},
    {"PAPI_REF_CYC", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES}},
    {"PAPI_BR_INS", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS}},
    {"PAPI_BR_MSP", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES}},
    {"PAPI_L1_DCM", make_read_miss_event(PERF_COUNT_HW_CACHE_L1D)},
    {"PAPI_L1_ICM", make_read_miss_event(PERF_COUNT_HW_CACHE_L1I)},
    {"PAPI_TLB_DM", make_read_miss_event(PERF_COUNT_HW_CACHE_DTLB)},
};

// The performance monitoring unit (PMU) of one core type.
struct core_pmu_t {
  std::string name;  // its directory in sysfs, such as cpu, cpu_core or cpu_atom
  std::string model;
  std::uint64_t type = PERF_TYPE_RAW;
};

// Returns one PMU per core type. SYSFS_PATH overrides /sys, as it does for perf.
std::vector<core_pmu_t> find_core_pmus() {
  const char* root = std::getenv("SYSFS_PATH");
  const auto devices =
      std::filesystem::path(root != nullptr ? root : "/sys") / "bus/event_source/devices";
  std::vector<core_pmu_t> pmus;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(devices, error)) {
    if (entry.path().filename() != "cpu" && !exists(entry.path() / "cpus", error)) continue;
    core_pmu_t& pmu = pmus.emplace_back(core_pmu_t{entry.path().filename(), ""});
    std::ifstream(entry.path() / "caps/pmu_name") >> pmu.model;
    std::ifstream(entry.path() / "type") >> pmu.type;
  }
  pmus.resize(std::max<size_t>(pmus.size(), 1));
  return pmus;
}

const std::vector<core_pmu_t>& get_core_pmus() {
  static const std::vector<core_pmu_t> pmus = find_core_pmus();
  return pmus;
}

kernel_event_t find_kernel_event(const std::string& event, const core_pmu_t& pmu) {
  const auto preset = presets.find(event);
  if (preset == presets.end()) throw std::runtime_error(event + " needs PAPI");
  // Since Intel's Golden Cove, the generic event excludes stores. L1D.REPLACEMENT includes them.
  static const std::set<std::string> models_with_l1d_replacement = {
      "sapphire_rapids", "granite_rapids", "alderlake_hybrid", "meteorlake_hybrid"};
  if (event == "PAPI_L1_DCM" && pmu.name != "cpu_atom" &&
      models_with_l1d_replacement.contains(pmu.model)) {
    return {static_cast<std::uint32_t>(pmu.type), 0x0151};
  }
  if (event == "PAPI_L1_DCM" && pmu.name == "cpu_core") {
    throw std::runtime_error("no known event counts all L1 misses on PMU model " + pmu.model);
  }
  // Without a PMU type in its upper bits, a generic event counts on only one core type.
  const std::uint64_t pmu_selector = get_core_pmus().size() > 1 ? pmu.type << 32 : 0;
  return {preset->second.type, preset->second.config | pmu_selector};
}

std::string describe_open_error(int error) {
  if (error == EBUSY) return "another program holds the counters";
  if (error == ENOSYS) return "this kernel or sandbox has no perf_event_open";
  if (error == EACCES || error == EPERM) return "the kernel does not permit counting";
  if (error == ENOENT || error == ENODEV || error == EOPNOTSUPP) {
    return "the kernel has no such hardware counter here";
  }
  return std::strerror(error);
}

constexpr pid_t calling_thread_only = 0;

class event_descriptor_t {
 public:
  event_descriptor_t(const std::string& event, const core_pmu_t& pmu, int leader, pid_t thread) {
    const auto [type, config] = find_kernel_event(event, pmu);
    perf_event_attr attributes{};
    attributes.size = sizeof(attributes);
    attributes.type = type;
    attributes.config = config;
    attributes.disabled = leader < 0;
    attributes.inherit = thread != calling_thread_only;
    attributes.exclude_kernel = attributes.exclude_hv = 1;  // user mode only, as PAPI counts
    attributes.exclude_guest = 1;  // Apple's cores reject an event without it
    attributes.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    fd = static_cast<int>(
        syscall(SYS_perf_event_open, &attributes, thread, -1, leader, PERF_FLAG_FD_CLOEXEC));
    if (fd < 0)
      throw counter_error_t("opening " + event + ": " + describe_open_error(errno), errno);
  }
  event_descriptor_t(event_descriptor_t&& other) noexcept { std::swap(fd, other.fd); }
  ~event_descriptor_t() {
    if (fd >= 0) close(fd);
  }

  int fd = -1;
};

class perf_event_t : public counter_source_t {
 public:
  explicit perf_event_t(const events_t& events, pid_t thread = calling_thread_only) {
    for (const core_pmu_t& pmu : get_core_pmus()) {
      std::vector<event_descriptor_t>& group = groups_.emplace_back();
      for (const std::string& event : events) {
        group.emplace_back(event, pmu, group.empty() ? -1 : group.front().fd, thread);
      }
    }
    for (const auto& group : groups_)
      ioctl(group.front().fd, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
  }

  counts_t read() override {
    enum { size, time_enabled, time_running, first_count };
    counts_t counts(groups_.front().size());
    std::vector<std::uint64_t> words(first_count + counts.size());
    const auto bytes = static_cast<ssize_t>(words.size() * sizeof(words[0]));
    std::uint64_t enabled = ~std::uint64_t{0}, running = 0;
    for (const auto& group : groups_) {
      if (::read(group.front().fd, words.data(), bytes) != bytes) {
        throw std::runtime_error("read() of the perf_event counters failed");
      }
      enabled = std::min(enabled, words[time_enabled]);
      running += words[time_running];
      for (size_t k = 0; k < counts.size(); ++k)
        counts[k] += static_cast<double>(words[first_count + k]);
    }
    // Groups are enabled and read sequentially, so their running times do not add up exactly.
    const std::uint64_t tolerance_ns = groups_.size() > 1 ? 100'000 + enabled / 1000 : 0;
    if (running + tolerance_ns < enabled) {
      throw std::runtime_error(
          "the counters ran for only part of the time: another program holds them, or the thread "
          "ran on a core of another kind");
    }
    return counts;
  }

 private:
  std::vector<std::vector<event_descriptor_t>> groups_;  // one per core type
};

class process_counters_t : public counter_source_t {
 public:
  explicit process_counters_t(const events_t& events) : event_count_(events.size()) {
    for (const pid_t id : list_thread_ids()) {
      try {
        threads_.push_back(open_inherited_counters(events, id));
      } catch (const counter_error_t& error) {
        if (error.error_number != ESRCH) throw;  // ESRCH: the thread has exited since it was listed
      }
    }
  }

  counts_t read() override {
    counts_t sums(event_count_);
    for (const auto& thread : threads_) {
      const counts_t counts = thread->read();
      for (size_t k = 0; k < event_count_; ++k) sums[k] += counts[k];
    }
    return sums;
  }

 private:
  size_t event_count_;
  std::vector<std::unique_ptr<counter_source_t>> threads_;
};

const bool added = add_counter_source<perf_event_t>("perf_event") &&
                   add_counter_source<process_counters_t>("perf_event:process");

}  // namespace

bool is_hybrid_cpu() {
  return get_core_pmus().size() > 1;
}

std::unique_ptr<counter_source_t> open_inherited_counters(const events_t& events, pid_t thread) {
  return std::make_unique<perf_event_t>(events, thread);
}

}  // namespace layerprof
