#pragma once

// One kernel thread at a time runs the scheduler, which executes the code of all guest threads.
// Each guest keeps its own kernel thread, which waits for commands and makes the guest's system
// calls. Thread IDs, affinity, blocking and signal delivery are therefore the kernel's own.

#include <ucontext.h>

#include <csignal>

#include "harness/translator/code_buffer.hpp"
#include "harness/translator/replay_state.hpp"
#include "harness/translator/spin_detector.hpp"

namespace layerprof::translator {

using signal_set_t = uint64_t;
inline constexpr uint64_t system_call_bytes = 2;  // the length of the syscall instruction

// Bits of guest_thread_t::commands. Several can be pending; they are handled in this order.
enum command_t : uint32_t { run_host_call = 1, detach = 2, run_scheduler = 4 };

// Work that a guest's own kernel thread does for it.
struct host_call_t {
  enum class kind_t : uint8_t {
    system_call,    // the one in the guest's registers
    set_mask,       // the guest's rt_sigprocmask, with the result `mask`
    apply_mask,     // gives the kernel thread the guest's signal mask
    spawn_process,  // the guest's vfork, or a clone like it
    exit_thread,
  };

  kind_t kind;
  signal_set_t mask = 0;
};

enum class thread_state_t : uint8_t { runnable, waiting_on_futex, in_host_call };

// The part of a guest thread that only the scheduler uses.
struct thread_schedule_t {
  thread_state_t state = thread_state_t::runnable;
  exit_kind_t pending_exit = exit_kind_t::none;  // handled once the records have been replayed
  bool needs_mask_update = true;
  replay_state_t replay;
  spin_detector_t spin_detector;
  int64_t futex_deadline = no_deadline;
};

// It has its own mapping, because its kernel thread may use it after the session has ended.
struct guest_thread_t {
  // Returns nullptr if the system refuses the memory.
  static guest_thread_t* create();
  void destroy();

  // Saves or fills in the guest's state in a signal frame's context. `load_context` returns false
  // if the context's extended state is not in the kernel's format.
  bool load_context(const ucontext_t& context);
  void store_context(ucontext_t& context) const;
  size_t get_xsave_bytes() const;

  system_call_t get_system_call() const;
  // Completes the syscall instruction at cpu.pc.
  void finish_system_call(int64_t result);

  void send(command_t command);
  uint32_t receive_commands();

  // These two are called on the thread itself.
  void install_host_signal_stack();
  // The thread continues natively from the guest's state.
  [[noreturn]] void resume_natively();

  cpu_state_t cpu;
  int thread_id = 0;
  signal_set_t signal_mask = 0;
  stack_t signal_stack{};
  uint64_t context_flags = 0, segments = 0;  // as the kernel saved them

  // The scheduler must not use `cpu` between sending run_host_call and seeing has_finished_call.
  std::atomic<uint32_t> commands = 0;
  host_call_t host_call{};
  std::atomic<bool> has_finished_call = false;
  // A signal that the kernel thread has caught for the guest. It blocks others until delivery.
  std::atomic<uint32_t> has_signal = 0;
  siginfo_t caught_signal{};
  std::atomic<bool> is_attached = false, has_resumed = false;

  std::unique_ptr<thread_schedule_t> schedule = std::make_unique<thread_schedule_t>();

  using stack_memory_t = std::array<uint8_t, 128 << 10>;
  alignas(64) stack_memory_t host_stack, host_signal_stack, spawn_stack;
};

}  // namespace layerprof::translator
