#pragma once

#include "harness/translator/guest_thread.hpp"

namespace layerprof::translator {

// The kernel's struct sigaction.
struct signal_action_t {
  uint64_t handler = 0, flags = 0, restorer = 0;
  signal_set_t mask = 0;
};

using signal_handler_t = void (*)(int signal, siginfo_t* details, void* context);

constexpr signal_set_t to_signal_set(int signal) {
  return signal_set_t{1} << (signal - 1);
}

inline constexpr uint64_t ignore_handler = 1;  // SIG_IGN; SIG_DFL is 0
inline constexpr signal_set_t all_signals = ~signal_set_t{0};
// No kernel thread blocks these under translation, since it may be executing any guest's code.
inline constexpr signal_set_t fault_signals =
    to_signal_set(SIGSEGV) | to_signal_set(SIGBUS) | to_signal_set(SIGFPE) | to_signal_set(SIGILL);

// Sets the calling kernel thread's mask.
void set_signal_mask(signal_set_t mask);
// Installs `handler` with all signals blocked, and returns the previous action.
signal_action_t install_signal_handler(int signal, signal_handler_t handler, uint64_t flags);
void set_signal_action(int signal, const signal_action_t& action);

// The guests' signal handlers. The kernel sees only the translator's handler, which records a
// signal in the guest_thread_t of the thread that receives it. The scheduler then builds the
// signal frame between two blocks, so the guest's handler is translated like any other code.
class signal_table_t {
 public:
  // Replaces the process's handlers. A fault in `buffer`'s code makes that code exit.
  void intercept_handlers(code_buffer_t& buffer);
  void restore_handlers() const;

  // These emulate the guest's system call, and return its result.
  int64_t emulate_sigaction(const system_call_t& call);
  static int64_t emulate_sigaltstack(guest_thread_t& thread);

  // Whether the thread's caught signal restarts an interrupted system call.
  bool restarts_calls(const guest_thread_t& thread) const;
  // Makes the guest enter the handler of its caught signal. Returns false, with the signal still
  // caught, if there is no handler or the frame cannot be written.
  bool deliver(guest_thread_t& thread);
  // Emulates rt_sigreturn. Returns false if the frame is invalid.
  static bool return_from_handler(guest_thread_t& thread);

 private:
  void install(int signal) const;

  std::array<signal_action_t, 65> actions_;  // by signal
};

}  // namespace layerprof::translator
