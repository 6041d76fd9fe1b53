#include "harness/translator/kernel_thread.hpp"

#include <sched.h>

#include <cerrno>

#include "harness/translator/events.hpp"
#include "harness/translator/scheduler.hpp"

namespace layerprof::translator {
namespace {

// Returns false if a signal arrived first, under the previous mask.
bool apply_mask(const guest_thread_t& thread, signal_set_t mask) {
  mask &= ~fault_signals;
  return invoke_interruptibly({SYS_rt_sigprocmask, SIG_SETMASK, to_word(&mask), 0, sizeof mask},
                              thread.has_signal) != restart_result;
}

// The child shares the parent's memory, and with it the translator's state, so it runs natively
// until its exec.
[[noreturn]] void run_spawned_child(void* raw_parent) {
  const auto& parent = *static_cast<const guest_thread_t*>(raw_parent);
  const system_call_t call = parent.get_system_call();
  current_session->signals.restore_handlers();
  ucontext_t context{};
  parent.store_context(context);
  greg_t* registers = context.uc_mcontext.gregs;
  registers[REG_RIP] += system_call_bytes;
  registers[REG_RAX] = 0;
  if (call[0] == SYS_clone && call[2] != 0) registers[REG_RSP] = static_cast<greg_t>(call[2]);
  layerprof_load_context(&context);
}

void spawn_process(guest_thread_t& thread) {
  set_signal_mask(all_signals);
  if (thread.has_signal != 0) return set_signal_mask(~fault_signals);
  system_call_t call = thread.get_system_call();
  if (call[0] == SYS_vfork) call = {SYS_clone, CLONE_VM | CLONE_VFORK | SIGCHLD};
  call[2] = to_word(thread.spawn_stack.end());
  const int64_t result = layerprof_clone(&call, run_spawned_child, &thread);
  if (result > 0) ++current_session->child_process_count;
  thread.finish_system_call(result);
  apply_mask(thread, thread.signal_mask);
}

}  // namespace

void perform_host_call(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  switch (thread.host_call.kind) {
    case host_call_t::kind_t::system_call:
      if (const int64_t result = invoke_interruptibly(call, thread.has_signal);
          result != restart_result)
        thread.finish_system_call(result);
      return;
    case host_call_t::kind_t::set_mask:
      if (apply_mask(thread, thread.host_call.mask)) {
        const signal_set_t previous = std::exchange(thread.signal_mask, thread.host_call.mask);
        thread.finish_system_call(call[3] == 0 || write_guest(call[3], previous) ? 0 : -EFAULT);
      }
      return;
    case host_call_t::kind_t::apply_mask:
      apply_mask(thread, thread.signal_mask);
      return;
    case host_call_t::kind_t::spawn_process:
      return spawn_process(thread);
    case host_call_t::kind_t::exit_thread:
      set_signal_mask(all_signals);
      if (thread.has_signal != 0 && thread.caught_signal.si_code != SI_TKILL)
        invoke(SYS_kill, invoke(SYS_getpid), thread.caught_signal.si_signo);  // for another thread
      invoke(call);
  }
}

void serve_commands(void* raw_thread) {
  auto& thread = *static_cast<guest_thread_t*>(raw_thread);
  thread.install_host_signal_stack();
  set_signal_mask(~fault_signals);
  thread.is_attached = true;
  for (;;) {
    uint32_t commands = thread.receive_commands();
    if ((commands & command_t::run_host_call) != 0) {
      perform_host_call(thread);
      thread.has_finished_call = true;
      events.publish();
      if (is_scheduler_vacant.exchange(false)) commands |= command_t::run_scheduler;
    }
    if ((commands & command_t::detach) != 0) thread.resume_natively();
    if ((commands & command_t::run_scheduler) != 0) scheduler_t(*current_session, thread).run();
  }
}

}  // namespace layerprof::translator
