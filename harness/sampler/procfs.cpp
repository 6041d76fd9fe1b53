#include "harness/sampler/procfs.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <utility>

#include "harness/counters/cpu_clock.hpp"

namespace layerprof::sampler {

std::string read_thread_file(pid_t tid, const char* name) {
  const std::string id = std::to_string(tid);
  const int fd = open(("/proc/" + id + "/task/" + id + "/" + name).c_str(), O_RDONLY);
  std::string text;
  std::array<char, 4096> buffer;
  // A short read ends these files, and a further read would generate some of them again.
  for (ssize_t size = std::ssize(buffer); size == std::ssize(buffer);) {
    size = fd >= 0 ? read(fd, buffer.data(), buffer.size()) : 0;
    text.append(buffer.data(), std::max<ssize_t>(size, 0));
  }
  if (fd >= 0) close(fd);
  return text;
}

std::vector<thread_t> list_thread_tree(pid_t pid) {
  std::vector<thread_t> threads;
  std::error_code error;
  const std::string directory = "/proc/" + std::to_string(pid) + "/task";
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    threads.push_back({pid, std::stoi(entry.path().filename())});
    std::istringstream children(read_thread_file(threads.back().tid, "children"));
    for (pid_t child = 0; children >> child;) threads.append_range(list_thread_tree(child));
  }
  return threads;
}

cpu_times_t read_cpu_times(pid_t pid) {
  constexpr int fields_before_children_times = 13;  // after the name; see proc_pid_stat(5)
  const double tick = 1 / static_cast<double>(sysconf(_SC_CLK_TCK));
  cpu_times_t times;
  for (const thread_t& thread : list_thread_tree(pid)) {
    if (thread.tid != thread.pid) continue;
    const std::string status = read_thread_file(thread.tid, "stat");
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    std::string skipped;
    for (int index = 0; index < fields_before_children_times; ++index) fields >> skipped;
    double children_user = 0, children_kernel = 0;
    fields >> children_user >> children_kernel;
    const double children_total = tick * (children_user + children_kernel);
    times.total += read_cpu_seconds(cpu_clock_t::exact, false, thread.pid) + children_total;
    times.all_ticks += read_cpu_seconds(cpu_clock_t::all_ticks, false, thread.pid) + children_total;
    times.user_ticks +=
        read_cpu_seconds(cpu_clock_t::user_ticks, false, thread.pid) + tick * children_user;
  }
  return times;
}

std::span<std::byte> read_memory(pid_t tid, address_t address, std::span<std::byte> buffer) {
  const iovec local{buffer.data(), buffer.size()};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const iovec remote{reinterpret_cast<void*>(address), buffer.size()};
  return buffer.first(std::max<ssize_t>(process_vm_readv(tid, &local, 1, &remote, 1, 0), 0));
}

namespace {

// The result is valid until the next call.
std::span<std::byte> copy_stack(pid_t tid, const registers_t& registers) {
  static std::array<std::byte, stack_snapshot_bytes> stack;
  return read_memory(tid, registers[stack_pointer].value_or(0), stack);
}

}  // namespace

call_stack_t read_call_stack(profile_t& profile, const thread_t& thread,
                             const registers_t& registers) {
  return unwind_stack(profile.address_spaces[thread.pid], registers,
                      copy_stack(thread.tid, registers));
}

std::optional<wait_site_t> read_wait_site(profile_t& profile, const thread_t& thread) {
  // It reads "running", or the system call's number and arguments, the stack pointer and the
  // program counter.
  const std::string text = read_thread_file(thread.tid, "syscall");
  if (text.empty() || text.starts_with("running")) return std::nullopt;
  std::istringstream fields(text);
  int system_call = -1;
  registers_t registers;
  fields >> system_call >> std::hex;
  for (address_t value = 0; fields >> value;) {
    registers[stack_pointer] = std::exchange(registers[program_counter], value);
  }
  const auto snapshot = copy_stack(thread.tid, registers);
  // If the thread has woken meanwhile, the outer frames may be those of later calls.
  if (read_thread_file(thread.tid, "syscall") != text) return std::nullopt;
  call_stack_t stack = unwind_stack(profile.address_spaces[thread.pid], registers, snapshot);
  if (stack.frames.empty()) return std::nullopt;
  return wait_site_t{system_call, std::move(stack)};
}

}  // namespace layerprof::sampler
