// Distinguishes a stack overflow from other segmentation faults.

#include <pthread.h>

#include <csignal>

#include "harness/observer/probe.hpp"

namespace layerprof::observer {
namespace {

thread_local std::uintptr_t stack_low_address = 0;

// An alternate signal stack, since the handler cannot run on the stack that overflowed.
class signal_stack_t {
 public:
  signal_stack_t() {
    const stack_t stack{.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = bytes};
    sigaltstack(&stack, nullptr);
  }
  signal_stack_t(const signal_stack_t&) = delete;
  signal_stack_t& operator=(const signal_stack_t&) = delete;
  ~signal_stack_t() {
    const stack_t disabled{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&disabled, nullptr);
  }

 private:
  static constexpr size_t bytes = 64 << 10;
  std::unique_ptr<char[]> memory_ = std::make_unique_for_overwrite<char[]>(bytes);
};

std::uintptr_t get_stack_pointer(const void* context) {
  const mcontext_t& registers = static_cast<const ucontext_t*>(context)->uc_mcontext;
#ifdef __x86_64__
  return registers.gregs[REG_RSP];
#else
  return registers.sp;
#endif
}

void on_segfault(int signal, siginfo_t* /*details*/, void* context) {
  constexpr size_t red_zone = 4096;
  raise(get_stack_pointer(context) < stack_low_address + red_zone ? SIGSTKFLT : signal);
}

bool install_handler() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER;
  action.sa_sigaction = on_segfault;
  return sigaction(SIGSEGV, &action, nullptr) == 0;
}

}  // namespace

void install_stack_guard() {
  [[maybe_unused]] static const bool installed = install_handler();
  thread_local const signal_stack_t signal_stack;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* low_address = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low_address, &bytes);
  pthread_attr_destroy(&attributes);
  stack_low_address = reinterpret_cast<std::uintptr_t>(low_address);
}

}  // namespace layerprof::observer
