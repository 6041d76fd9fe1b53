// Samples with ptrace, where perf_event_open is forbidden.
//
// Stopping a thread within a system call can make that call fail with EINTR or transfer too few
// bytes. So system calls are traced, and a thread is interrupted only while it is in user mode.

#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <ranges>
#include <system_error>
#include <utility>

#include "harness/sampler/backend.hpp"
#include "harness/sampler/procfs.hpp"

namespace layerprof::sampler {

#ifdef __x86_64__
namespace {

// Tracing costs two stops for each system call, which would dwarf short parallel regions. After
// this many consecutive calls that only synchronize, it is suspended until the thread's next
// sample.
constexpr int max_traced_synchronization_calls = 16;
constexpr int restart_unless_handled = 514;  // the kernel's ERESTARTNOHAND
constexpr int system_call_instruction_bytes = 2;

long call_ptrace(__ptrace_request request, pid_t tid, long data = 0) {
  return ptrace(request, tid, nullptr, data);
}

user_regs_struct read_registers(pid_t tid) {
  user_regs_struct values{};
  ptrace(PTRACE_GETREGS, tid, nullptr, &values);
  return values;
}

void write_registers(pid_t tid, const user_regs_struct& values) {
  ptrace(PTRACE_SETREGS, tid, nullptr, &values);
}

registers_t to_dwarf_order(const user_regs_struct& r) {
  return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
          r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
}

std::uint64_t read_status_field(pid_t tid, const std::string& name, int base) {
  const std::string text = read_thread_file(tid, "status");
  const size_t index = text.find("\n" + name + ":");
  return index == std::string::npos ? 0
                                    : std::stoull(text.substr(index + name.size() + 2), {}, base);
}

nanoseconds_t read_cpu_time(pid_t tid) {
  return std::strtoll(read_thread_file(tid, "schedstat").c_str(), nullptr, 10);
}

// The kernel discards such a signal, unless the thread is traced.
bool is_ignored(pid_t tid, int signal) {
  const auto is_in = [&](const char* set) {
    return (read_status_field(tid, set, 16) >> (signal - 1) & 1) != 0;
  };
  const bool by_default = signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH;
  return is_in("SigIgn") || (by_default && !is_in("SigCgt"));
}

// Has the kernel repeat the system call of a stopped thread, if only tracing made it fail.
void restart_if_interrupted(pid_t tid) {
  user_regs_struct values = read_registers(tid);
  if (static_cast<long>(values.orig_rax) < 0 || static_cast<long>(values.rax) != -EINTR) return;
  values.rax = -restart_unless_handled;
  write_registers(tid, values);
}

// Returns the path that a stopped thread passes at `address`, in a form that we can open.
std::filesystem::path read_path_argument(pid_t tid, address_t address) {
  std::array<char, PATH_MAX + 1> path{};
  read_memory(tid, address, std::as_writable_bytes(std::span(path).first(PATH_MAX)));
  return std::filesystem::path("/proc") / std::to_string(tid) / "cwd" / path.data();
}

// A traced process executes such a file without the privileges that it grants.
bool grants_privileges(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != geteuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getegid()) ||
         getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
}

// Returns why the system call that a thread is entering would not work under ptrace, or "".
std::string find_conflict(pid_t tid, const user_regs_struct& call) {
  const auto number = static_cast<long>(call.orig_rax);
  // LeakSanitizer starts a process with CLONE_UNTRACED, which then attaches to its parent.
  if (number == SYS_ptrace || (number == SYS_clone && (call.rdi & CLONE_UNTRACED) != 0)) {
    return "the program uses ptrace itself, as debuggers and LeakSanitizer do";
  }
  if (number != SYS_execve) return "";
  const std::filesystem::path path = read_path_argument(tid, call.rdi);
  if (!grants_privileges(path)) return "";
  return path.filename().string() + " would lose its privileges under ptrace";
}

struct tracee_t {
  thread_t thread;
  // Its CPU time when that was last read, and the parts of that which no sample stands for yet.
  nanoseconds_t cpu_time = 0, unsampled_user_time = 0, unsampled_kernel_time = 0;
  std::optional<user_regs_struct> system_call;  // the registers at its entry, while it is in one
  bool is_interrupted = false;                  // we have asked it to stop, and it has not yet
  bool is_call_postponed = false;
  int synchronization_call_count = 0;
};

class ptrace_backend_t : public backend_t {
 public:
  ptrace_backend_t(const target_t& target, profile_t& profile)
      : interval_(target.interval), profile_(profile) {
    constexpr long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                             PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
    for (const auto [pid, tid] : list_thread_tree(target.pid)) {
      if (call_ptrace(PTRACE_SEIZE, tid, options) == 0) {
        add_tracee(tid).cpu_time = read_cpu_time(tid);
      } else if (tid == target.pid) {
        throw std::system_error(errno, std::generic_category(), "ptrace failed");
      }
    }
    // System calls are traced from a thread's first stop, and the exec must be among them.
    if (target.is_before_exec) interrupt(tracees_[target.pid]);
  }

  bool covers_kernel() const override { return true; }
  nanoseconds_t poll_interval() const override { return interval_; }

  nanoseconds_t read_attached_time() const override { return attached_time_; }
  std::string conflict() const override { return conflict_; }

  bool can_detach() const override {
    return std::ranges::none_of(tracees_ | std::views::values, [](const tracee_t& tracee) {
      return tracee.is_interrupted || tracee.is_call_postponed;
    });
  }

  void take_samples(nanoseconds_t elapsed) override {
    for (auto& [tid, tracee] : tracees_) {
      if (tracee.is_interrupted) continue;
      refresh_mappings(tracee.thread);
      // A thread that waits for us is neither blocked nor running, and gets no sample.
      const std::string status = read_thread_file(tid, "stat");
      const char state = status.empty() ? 't' : status[status.rfind(')') + 2];
      profile_.set_blocked(tid, state != 't' && state != 'R');
      if (state == 't') continue;
      if (state != 'R') {
        if (auto site = read_wait_site(profile_, tracee.thread)) {
          profile_.add_sample(tid, thread_state_t::blocked, site->system_call,
                              std::move(site->stack), read_clock(), elapsed);
        }
      } else if (tracee.system_call) {
        sample_running(tracee, thread_state_t::kernel, *tracee.system_call);
      } else {
        interrupt(tracee);
      }
    }
  }

  void handle_status(pid_t tid, int status) override {
    if (!WIFSTOPPED(status)) {
      tracees_.erase(tid);
      return profile_.remove_thread(tid);
    }
    tracee_t& tracee = tracees_.contains(tid) ? tracees_[tid] : add_tracee(tid);
    const bool was_interrupted = std::exchange(tracee.is_interrupted, false);  // any stop ends that
    const int signal = WSTOPSIG(status), event = status >> 16;
    int delivered_signal = 0;
    if (signal == (SIGTRAP | 0x80)) {
      const bool traces_next_call = handle_system_call(tracee, was_interrupted);
      if (tracee.system_call && !tracee.is_call_postponed) {
        if (std::string conflict = find_conflict(tid, *tracee.system_call); !conflict.empty()) {
          conflict_ = std::move(conflict);
          return;  // the thread makes its call once we have detached
        }
      }
      if (!traces_next_call) {
        call_ptrace(PTRACE_CONT, tid);
        return;
      }
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {  // the process was suspended
      call_ptrace(PTRACE_LISTEN, tid);
      return;
    } else if (event == PTRACE_EVENT_STOP) {
      const user_regs_struct values = read_registers(tid);
      const bool was_in_kernel = static_cast<long>(values.orig_rax) >= 0;
      sample_running(tracee, was_in_kernel ? thread_state_t::kernel : thread_state_t::user, values);
      restart_if_interrupted(tid);
    } else if (event == PTRACE_EVENT_EXEC) {
      profile_.handle_exec(tracee.thread.pid);
      stale_processes_.insert(tracee.thread.pid);
    } else if (event == 0) {
      if (is_ignored(tid, signal)) restart_if_interrupted(tid);
      delivered_signal = signal;
    }
    call_ptrace(PTRACE_SYSCALL, tid, delivered_signal);
  }

 private:
  static void interrupt(tracee_t& tracee) {
    tracee.is_interrupted = call_ptrace(PTRACE_INTERRUPT, tracee.thread.tid) == 0;
  }

  tracee_t& add_tracee(pid_t tid) {
    const auto pid = static_cast<pid_t>(read_status_field(tid, "Tgid", 10));
    profile_.add_thread(pid, tid);
    if (pid == tid) stale_processes_.insert(pid);
    tracees_[tid].thread = {pid, tid};
    return tracees_[tid];
  }

  void refresh_mappings(const thread_t& thread) {
    if (stale_processes_.erase(thread.pid) > 0) {
      profile_.address_spaces[thread.pid].load_mappings(thread.tid);
    }
  }

  // Adds the CPU time since the last reading to the unsampled time in `state`, and returns that.
  nanoseconds_t& account_cpu_time(tracee_t& tracee, thread_state_t state) {
    const nanoseconds_t elapsed =
        std::max<nanoseconds_t>(read_cpu_time(tracee.thread.tid) - tracee.cpu_time, 0);
    tracee.cpu_time += elapsed;
    attached_time_ += elapsed;
    return (state == thread_state_t::user ? tracee.unsampled_user_time
                                          : tracee.unsampled_kernel_time) += elapsed;
  }

  // The sample stands for the thread's CPU time in `state` since its previous sample in that state.
  // Tracing delays a thread in each system call, so counting samples would overstate those.
  void sample_running(tracee_t& tracee, thread_state_t state, const user_regs_struct& values) {
    const nanoseconds_t duration = std::exchange(account_cpu_time(tracee, state), 0);
    if (duration == 0) return;
    if (!profile_.address_spaces[tracee.thread.pid].resolve(values.rip)) {
      stale_processes_.insert(tracee.thread.pid);
    }
    refresh_mappings(tracee.thread);
    profile_.add_sample(tracee.thread.tid, state, -1,
                        read_call_stack(profile_, tracee.thread, to_dwarf_order(values)),
                        read_clock(), duration);
  }

  // Handles the entry to a system call or the exit from one. Returns whether to trace the next.
  bool handle_system_call(tracee_t& tracee, bool was_interrupted) {
    const pid_t tid = tracee.thread.tid;
    user_regs_struct values = read_registers(tid);
    const auto number = static_cast<long>(values.orig_rax);
    account_cpu_time(tracee, tracee.system_call ? thread_state_t::kernel : thread_state_t::user);
    if (tracee.is_call_postponed && tracee.system_call) {
      values = *tracee.system_call;
      values.rax = std::exchange(values.orig_rax, -1);
      values.rip -= system_call_instruction_bytes;
      write_registers(tid, values);
    } else if (!tracee.system_call && static_cast<long>(values.rax) == -ENOSYS) {  // at the entry
      tracee.system_call = values;
      if (was_interrupted) {
        // Our request may still be pending. A harmless call absorbs it, and this one is repeated.
        sample_running(tracee, thread_state_t::user, values);
        tracee.is_call_postponed = true;
        values.orig_rax = SYS_getpid;
        write_registers(tid, values);
      }
      return true;
    } else {
      const bool synchronizes = number == SYS_futex || number == SYS_sched_yield;
      tracee.synchronization_call_count = synchronizes ? tracee.synchronization_call_count + 1 : 0;
      const bool maps_code =
          (number == SYS_mmap || number == SYS_mprotect) && (values.rdx & PROT_EXEC) != 0;
      if (maps_code) stale_processes_.insert(tracee.thread.pid);
    }
    tracee.system_call.reset();
    tracee.is_call_postponed = false;
    return tracee.synchronization_call_count < max_traced_synchronization_calls;
  }

  nanoseconds_t interval_, attached_time_ = 0;
  profile_t& profile_;
  std::string conflict_;
  std::map<pid_t, tracee_t> tracees_;
  std::set<pid_t> stale_processes_;  // whose mappings may have changed since they were read
};

}  // namespace

std::unique_ptr<backend_t> create_ptrace_backend(const target_t& target, profile_t& profile) {
  return std::make_unique<ptrace_backend_t>(target, profile);
}
#else
std::unique_ptr<backend_t> create_ptrace_backend(const target_t&, profile_t&) {
  throw std::system_error(ENOSYS, std::generic_category(), "sampling with ptrace needs x86-64");
}
#endif

}  // namespace layerprof::sampler
