#pragma once

#include "harness/translator/session.hpp"

namespace layerprof::translator {

// Runs the guest threads in turn on the calling kernel thread, always the one whose simulated clock
// is lowest. The interleaving therefore depends neither on the kernel nor on the number of cores.
// An object lasts until the role of scheduler passes to another kernel thread.
class scheduler_t {
 public:
  // `self` is the guest whose kernel thread is the calling one.
  scheduler_t(session_t& session, guest_thread_t& self) : session_(session), self_(self) {}

  // Returns when `self` must handle a command.
  void run();

 private:
  // scheduler.cpp
  void step();
  void wait_for_event();
  void handle_events();
  void check_limits();
  void continue_thread(guest_thread_t& thread);
  void execute(guest_thread_t& thread);
  void handle_spin_point(guest_thread_t& thread);
  void emulate_pop_flags(guest_thread_t& thread);
  void make_runnable(guest_thread_t& thread);
  // Has the guest's kernel thread do `call`, while other guests run.
  void start_host_call(guest_thread_t& thread, host_call_t call);
  // The same for a call that cannot block. It returns when the call has finished.
  void run_host_call(guest_thread_t& thread, host_call_t call);
  // Returns whether `thread` is `self`. If not, passes the scheduler to its kernel thread, which
  // handles the pending system call again.
  bool move_to(guest_thread_t& thread);
  // Passes the scheduler to any idle kernel thread, or leaves it vacant.
  void leave();

  // system_calls.cpp
  void handle_system_call(guest_thread_t& thread);
  void handle_request(guest_thread_t& thread);
  void change_mapping(guest_thread_t& thread);
  void emulate_sigprocmask(guest_thread_t& thread);

  // futex.cpp
  void emulate_futex(guest_thread_t& thread);
  void start_futex_wait(guest_thread_t& thread);
  int64_t wake_futex_waiters(uint64_t address, int max_count, uint32_t bitset);
  void interrupt_futex_wait(guest_thread_t& thread);
  // Ends the waits that have timed out, and returns the earliest deadline of the others.
  int64_t expire_futex_waits();

  // processes.cpp
  void emulate_clone(guest_thread_t& thread);
  void create_thread(guest_thread_t& parent);
  void fork_process(guest_thread_t& thread);
  void replace_process(guest_thread_t& thread);
  void exit_thread(guest_thread_t& thread);
  void exit_process(guest_thread_t& thread);

  session_t& session_;
  guest_thread_t& self_;
  bool has_left_ = false;
  bool is_only_runnable_ = false;         // of the thread whose turn it is
  uint64_t fs_base_ = self_.cpu.fs_base;  // of the calling kernel thread
};

}  // namespace layerprof::translator
