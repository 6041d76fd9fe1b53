// Preloaded in tests, this lets the real libpapi and perf_event_open count on a machine with no
// hardware counters: L1 misses become page faults, and other hardware events the task clock.
//
// FAKE_COUNTERS is "count", "zero" (events are accepted and never advance), "forbid", "busy",
// "absent", "unimplemented", or "no_preset" (PAPI's event for instructions is missing).
// FAKE_COUNTER_SLOTS is how many events fit in a group.
// FAKE_P_CORE and FAKE_E_CORE are the CPUs of a hybrid processor. An event counts only on the
// first, or only on the second if it names the counters of that kind.

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

using syscall_t = long (*)(long, ...);

bool is_mode(const char* mode) {
  const char* value = std::getenv("FAKE_COUNTERS");
  return value != nullptr && std::strcmp(value, mode) == 0;
}

bool counts_l1_misses(const perf_event_attr& event) {
  constexpr unsigned skylake_l1d_replacement = 0x0151;
  if (event.type == PERF_TYPE_HW_CACHE) return (event.config & 0xff) == PERF_COUNT_HW_CACHE_L1D;
  return event.type == PERF_TYPE_RAW && (event.config & 0xffff) == skylake_l1d_replacement;
}

// The PMU type in the test's fake sysfs directory cpu_atom.
constexpr unsigned e_core_type = 10;

long get_counting_cpu(const perf_event_attr& event) {
  const char* cpu = std::getenv(event.config >> 32 == e_core_type ? "FAKE_E_CORE" : "FAKE_P_CORE");
  return cpu != nullptr ? std::stol(cpu) : -1;
}

bool is_papi_instruction_event(const perf_event_attr& event) {
  constexpr unsigned skylake_instructions_retired = 0x00c0;
  return event.type == PERF_TYPE_RAW && (event.config & 0xffff) == skylake_instructions_retired;
}

long fail_with_errno(int error) {
  errno = error;
  return -1;
}

long open_event(syscall_t real_syscall, const std::array<long, 6>& arguments) {
  static std::array<long, 1 << 16> group_sizes;  // by the group leader's descriptor
  if (is_mode("forbid")) return fail_with_errno(EPERM);
  if (is_mode("unimplemented")) return fail_with_errno(ENOSYS);
  long cpu = arguments[2];
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  perf_event_attr event = *reinterpret_cast<const perf_event_attr*>(arguments[0]);
  if (event.type != PERF_TYPE_SOFTWARE) {
    if (is_mode("absent")) return fail_with_errno(ENOENT);
    if (is_mode("busy")) return fail_with_errno(EBUSY);
    if (is_mode("no_preset") && is_papi_instruction_event(event)) return fail_with_errno(ENOENT);
    cpu = get_counting_cpu(event);
    event.config = counts_l1_misses(event) ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_TASK_CLOCK;
    if (is_mode("zero")) event.config = PERF_COUNT_SW_DUMMY;
    event.type = PERF_TYPE_SOFTWARE;
  }
  const int leader = static_cast<int>(arguments[3]);
  const char* slots = std::getenv("FAKE_COUNTER_SLOTS");
  if (slots != nullptr && leader >= 0 && group_sizes.at(leader) >= std::stol(slots)) {
    return fail_with_errno(EINVAL);
  }
  const long descriptor =
      real_syscall(SYS_perf_event_open, &event, arguments[1], cpu, arguments[3], arguments[4]);
  if (descriptor >= 0) {
    group_sizes.at(leader >= 0 ? leader : descriptor) = leader >= 0 ? group_sizes[leader] + 1 : 1;
  }
  return descriptor;
}

}  // namespace

extern "C" long syscall(long number, ...) {
  static const auto real_syscall = reinterpret_cast<syscall_t>(dlsym(RTLD_NEXT, "syscall"));
  std::array<long, 6> arguments{};
  va_list list;
  va_start(list, number);
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  if (number == SYS_perf_event_open) return open_event(real_syscall, arguments);
  const auto [a, b, c, d, e, f] = arguments;
  return real_syscall(number, a, b, c, d, e, f);
}
