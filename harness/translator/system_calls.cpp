// Decides how each of a guest's system calls is made.

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cerrno>

#include "harness/translator/scheduler.hpp"

namespace layerprof::translator {

void scheduler_t::handle_system_call(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  switch (call[0]) {
    case request_system_call:
      return handle_request(thread);
    case SYS_futex:
      return emulate_futex(thread);
    case SYS_sched_yield:
      thread.finish_system_call(0);
      return handle_spin_point(thread);

    case SYS_rt_sigaction:
      return thread.finish_system_call(session_.signals.emulate_sigaction(call));
    case SYS_sigaltstack:
      return thread.finish_system_call(signal_table_t::emulate_sigaltstack(thread));
    case SYS_rt_sigprocmask:
      return emulate_sigprocmask(thread);
    case SYS_rt_sigreturn:
      if (!signal_table_t::return_from_handler(thread))
        session_.fail(failure_t::unsupported_system_call, call[0]);
      return;

    case SYS_clone3:  // libc then uses clone
      return thread.finish_system_call(-ENOSYS);
    case SYS_clone:
    case SYS_fork:
    case SYS_vfork:
      return emulate_clone(thread);
    case SYS_execve:
    case SYS_execveat:
      return replace_process(thread);
    case SYS_exit:
      return exit_thread(thread);
    case SYS_exit_group:
      return exit_process(thread);

    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_pkey_mprotect:
    case SYS_remap_file_pages:
    case SYS_shmat:
    case SYS_shmdt:
      return change_mapping(thread);

    case SYS_gettid:
      return thread.finish_system_call(thread.thread_id);
    // These neither block nor depend on the calling thread.
    case SYS_brk:
    case SYS_getpid:
    case SYS_getppid:
    case SYS_lseek:
    case SYS_sysinfo:
      return thread.finish_system_call(invoke(call));

    // These depend on the calling thread but do not block. No other guest runs meanwhile, which
    // keeps the interleaving repeatable.
    case SYS_clock_gettime:
    case SYS_getcpu:
    case SYS_getrusage:
    case SYS_kill:
    case SYS_rseq:
    case SYS_sched_getaffinity:
    case SYS_sched_setaffinity:
    case SYS_set_robust_list:
    case SYS_tgkill:
    case SYS_times:
      return run_host_call(thread, {host_call_t::kind_t::system_call});

    // A filter would apply to the translator's own calls, and the FS base is switched with guests.
    case SYS_seccomp:
      return session_.fail(failure_t::unsupported_system_call, call[0]);
    case SYS_prctl:
      if (call[1] == PR_SET_SECCOMP)
        return session_.fail(failure_t::unsupported_system_call, call[0]);
      break;
    case SYS_arch_prctl:
      if (call[1] == ARCH_SET_FS || call[1] == ARCH_SET_GS)
        return session_.fail(failure_t::unsupported_system_call, call[0]);
      break;
    default:
      break;
  }
  start_host_call(thread, {host_call_t::kind_t::system_call});
}

void scheduler_t::handle_request(guest_thread_t& thread) {
  thread.finish_system_call(0);
  switch (static_cast<request_t>(thread.cpu.registers[rdi])) {
    case request_t::resume:
      return session_.set_counting(true);
    case request_t::pause:
      return session_.set_counting(false);
    case request_t::reset_counts:
      return session_.reset_counts();
    case request_t::clear_caches:
      session_.update_profile();
      return session_.replayer.clear_caches();
    case request_t::count_as_second_call:
      session_.update_profile();
      return session_.replayer.count_as_second_call();
    case request_t::synchronize:  // a system call is handled only after the preceding records
      return;
    case request_t::stop:
      session_.set_counting(false);
      session_.is_stopping = true;
  }
}

void scheduler_t::change_mapping(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  const int64_t result = invoke(call);
  thread.finish_system_call(result);
  code_cache_t& code = session_.code;
  if (call[0] == SYS_shmat || call[0] == SYS_shmdt) return code.invalidate(0, UINT64_MAX);
  if (call[0] != SYS_mmap) code.invalidate(call[1], call[1] + call[2]);
  if (call[0] == SYS_mmap && result >= 0) code.invalidate(result, result + call[2]);
  if (call[0] == SYS_mremap && result >= 0) code.invalidate(result, result + call[3]);
}

void scheduler_t::emulate_sigprocmask(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  const auto operation = static_cast<uint32_t>(call[1]);
  if (call[4] != sizeof(signal_set_t)) return thread.finish_system_call(-EINVAL);
  signal_set_t mask = thread.signal_mask;
  if (signal_set_t operand = 0; call[2] != 0) {
    if (!read_guest(call[2], operand)) return thread.finish_system_call(-EFAULT);
    if (operation > SIG_SETMASK) return thread.finish_system_call(-EINVAL);
    mask = operation == SIG_BLOCK     ? mask | operand
           : operation == SIG_UNBLOCK ? mask & ~operand
                                      : operand;
  }
  mask &= ~(to_signal_set(SIGKILL) | to_signal_set(SIGSTOP));
  run_host_call(thread, {host_call_t::kind_t::set_mask, mask});
}

}  // namespace layerprof::translator
