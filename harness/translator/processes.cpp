// The system calls that start and end threads and processes.

#include <sched.h>

#include "harness/translator/attach.hpp"
#include "harness/translator/kernel_thread.hpp"
#include "harness/translator/scheduler.hpp"

namespace layerprof::translator {
namespace {

// Blocks signals for a call that must not be interrupted. Returns false if one has been caught,
// in which case the guest repeats the call after its handler.
bool block_signals(guest_thread_t& thread) {
  set_signal_mask(~fault_signals);
  thread.schedule->needs_mask_update = true;
  return thread.has_signal == 0;
}

}  // namespace

void scheduler_t::emulate_clone(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  const uint64_t flags = call[0] == SYS_clone   ? call[1]
                         : call[0] == SYS_vfork ? CLONE_VM | CLONE_VFORK
                                                : 0;
  if ((flags & CLONE_THREAD) != 0) return create_thread(thread);
  if (session_.publish_report == nullptr) return session_.fail(failure_t::child_process);
  const uint64_t sharing = flags & (CLONE_VM | CLONE_VFORK | CLONE_SIGHAND | CLONE_SETTLS);
  if (sharing == (CLONE_VM | CLONE_VFORK))
    return start_host_call(thread, {host_call_t::kind_t::spawn_process});
  if (sharing != 0) return session_.fail(failure_t::unsupported_system_call, call[0]);
  fork_process(thread);
}

// The parent's own kernel thread makes the call, so that the child inherits its affinity.
void scheduler_t::create_thread(guest_thread_t& parent) {
  if (!move_to(parent) || !block_signals(parent)) return;
  destroy_exited_threads();
  guest_thread_t* child = guest_thread_t::create();
  if (child == nullptr) return session_.fail(failure_t::memory_limit);
  system_call_t call = parent.get_system_call();
  ucontext_t context{};
  parent.store_context(context);
  child->load_context(context);
  child->signal_stack = {nullptr, SS_DISABLE, 0};
  child->cpu.fs_base = (call[1] & CLONE_SETTLS) != 0 ? call[5] : parent.cpu.fs_base;
  child->cpu.registers[rsp] = std::exchange(call[2], to_word(child->host_stack.end()));
  child->finish_system_call(0);

  const int64_t result = layerprof_clone(&call, serve_commands, child);
  parent.finish_system_call(result);
  if (result < 0) return child->destroy();
  child->thread_id = static_cast<int>(result);
  make_runnable(*child);
  session_.threads.push_back(child);
}

void scheduler_t::fork_process(guest_thread_t& thread) {
  if (!move_to(thread) || !block_signals(thread)) return;
  session_.update_profile();
  system_call_t call = thread.get_system_call();
  const uint64_t child_stack = call[0] == SYS_clone ? std::exchange(call[2], 0) : 0;
  const int64_t result = invoke(call);
  thread.finish_system_call(result);
  if (result > 0) ++session_.child_process_count;
  if (result != 0) return;

  if (child_stack != 0) thread.cpu.registers[rsp] = child_stack;
  thread.thread_id = static_cast<int>(invoke(SYS_gettid));
  for (guest_thread_t* other : std::exchange(session_.threads, {&thread})) {
    if (other != &thread) other->destroy();
  }
  session_.replayer.assign_index(thread.schedule->replay, 0);
  session_.reset_counts();
}

// The new program preloads the translator again, and starts a session of its own.
void scheduler_t::replace_process(guest_thread_t& thread) {
  if (session_.publish_report == nullptr) return session_.fail(failure_t::child_process);
  if (!move_to(thread)) return;
  session_.publish_report(session_, ending_t::exec);
  run_host_call(thread, {host_call_t::kind_t::system_call});
}

void scheduler_t::exit_thread(guest_thread_t& thread) {
  if (session_.threads.size() == 1) return exit_process(thread);
  std::erase(session_.threads, &thread);
  retire_thread(thread);
  thread.host_call = {host_call_t::kind_t::exit_thread};
  thread.send(command_t::run_host_call);
  if (&thread == &self_) leave();
}

void scheduler_t::exit_process(guest_thread_t& thread) {
  if (session_.publish_report != nullptr) session_.publish_report(session_, ending_t::exit);
  invoke(SYS_exit_group, thread.cpu.registers[rdi]);
}

}  // namespace layerprof::translator
