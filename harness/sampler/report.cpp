#include "harness/sampler/report.hpp"

#include <sys/syscall.h>

#include "harness/sampler/symbolizer.hpp"

namespace layerprof::sampler {
namespace {

// Names the system calls in which threads commonly block, and gives the number of any other.
std::string get_system_call_name(int number) {
#define NAME(name)    \
  {                   \
    SYS_##name, #name \
  }
  static const std::map<int, const char*> names = {
      {-1, ""},        NAME(futex),           NAME(wait4),         NAME(waitid),
      NAME(nanosleep), NAME(clock_nanosleep), NAME(read),          NAME(readv),
      NAME(pread64),   NAME(write),           NAME(writev),        NAME(pwrite64),
      NAME(openat),    NAME(close),           NAME(fsync),         NAME(fdatasync),
      NAME(msync),     NAME(flock),           NAME(fcntl),         NAME(ioctl),
      NAME(ppoll),     NAME(pselect6),        NAME(epoll_pwait),   NAME(accept),
      NAME(accept4),   NAME(connect),         NAME(recvfrom),      NAME(recvmsg),
      NAME(sendto),    NAME(sendmsg),         NAME(semop),         NAME(semtimedop),
      NAME(msgrcv),    NAME(msgsnd),          NAME(rt_sigsuspend), NAME(rt_sigtimedwait),
      NAME(mmap),      NAME(munmap),          NAME(mprotect),      NAME(madvise),
      NAME(brk),       NAME(clone),           NAME(clone3),        NAME(execve),
#ifdef __x86_64__
      NAME(poll),      NAME(select),          NAME(epoll_wait),    NAME(pause),
      NAME(vfork),
#endif
  };
#undef NAME
  const auto entry = names.find(number);
  return entry != names.end() ? entry->second : std::to_string(number);
}

}  // namespace

json describe_frame(const code_address_t& code) {
  static std::map<const elf_module_t*, symbolizer_t> symbolizers;
  symbolizer_t& symbolizer = symbolizers.try_emplace(code.module, *code.module).first->second;
  json locations = json::array();
  for (const auto& [function, file, line] : symbolizer.symbolize(code.address)) {
    locations.push_back(json::array({function, file, line}));
  }
  return {{"module", code.module->path()}, {"address", code.address}, {"locations", locations}};
}

json describe_profile(const profile_t& profile, std::span<const time_range_t> ranges) {
  constexpr std::array state_names = {"user", "kernel", "blocked"};
  json::array_t threads, frames, stacks;
  size_t started_thread_count = 0;
  for (const auto& [id, process_index, slot, start_time] : profile.threads()) {
    started_thread_count += is_in_ranges(ranges, start_time) ? 1 : 0;
    const std::optional<int> rank = profile.processes()[process_index].mpi_rank;
    threads.push_back({{"id", id.tid},
                       {"process", process_index},
                       {"slot", slot},
                       {"rank", rank ? json(*rank) : json()}});
  }
  constexpr time_range_t all_time = {0, INT64_MAX};
  nanoseconds_t sampled_time = 0;
  for (const auto& [key, total] : profile.sum_samples({&all_time, 1})) {
    // A thread has no user-mode frames while the kernel starts or ends it.
    const bool is_located = key.state == thread_state_t::kernel || !key.stack.frames.empty();
    if (key.state != thread_state_t::blocked && is_located) sampled_time += total.duration;
  }
  std::map<code_address_t, size_t> frame_indices;
  for (const auto& [key, total] : profile.sum_samples(ranges)) {
    std::vector<size_t> indices;
    for (const code_address_t& code : key.stack.frames) {
      const auto [entry, is_new] = frame_indices.try_emplace(code, frames.size());
      if (is_new) frames.push_back(describe_frame(code));
      indices.push_back(entry->second);
    }
    stacks.push_back({{"thread", key.thread_index},
                      {"state", state_names[std::to_underlying(key.state)]},
                      {"system_call", get_system_call_name(key.system_call)},
                      {"frames", indices},
                      {"is_complete", key.stack.is_complete},
                      {"count", total.count},
                      {"seconds", 1e-9 * static_cast<double>(total.duration)},
                      {"elapsed_seconds", 1e-9 * static_cast<double>(total.elapsed_time)}});
  }
  return {{"threads", threads},
          {"started_thread_count", started_thread_count},
          {"frames", frames},
          {"stacks", stacks},
          {"sampled_time", 1e-9 * static_cast<double>(sampled_time)},
          {"lost_sample_count", profile.lost_sample_count}};
}

}  // namespace layerprof::sampler
