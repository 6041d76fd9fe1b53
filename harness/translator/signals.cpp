#include "harness/translator/signals.hpp"

#include <cerrno>

#include "harness/translator/events.hpp"

namespace layerprof::translator {
namespace {

constexpr uint64_t has_restorer_flag = 0x04000000;        // SA_RESTORER
constexpr uint32_t auto_disarm_flag = uint32_t{1} << 31;  // SS_AUTODISARM
constexpr size_t min_signal_stack_bytes = 2048, red_zone_bytes = 128;
// The kernel's ucontext ends after 64 bits of the signal mask.
constexpr size_t kernel_context_bytes = offsetof(ucontext_t, uc_sigmask) + sizeof(signal_set_t);

struct signal_frame_t {
  uint64_t return_address;
  std::array<uint8_t, kernel_context_bytes> context;
  siginfo_t details;
};

code_buffer_t* guarded_buffer;

bool is_fault_signal(int signal) {
  return (fault_signals & to_signal_set(signal)) != 0;
}

bool is_catchable(uint64_t signal) {
  return signal >= 1 && signal <= 64 && signal != SIGKILL && signal != SIGSTOP;
}

bool is_on_signal_stack(const guest_thread_t& thread) {
  const stack_t& stack = thread.signal_stack;
  return (stack.ss_flags & auto_disarm_flag) == 0 &&
         thread.cpu.registers[rsp] - to_word(stack.ss_sp) - 1 < stack.ss_size;
}

void catch_signal(int signal, siginfo_t* details, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  greg_t& pc = context.uc_mcontext.gregs[REG_RIP];
  if (is_fault_signal(signal) && details->si_code > 0) {
    const auto next =
        static_cast<greg_t>(guarded_buffer->redirect_fault(redirect_faulting_copy(pc)));
    if (std::exchange(pc, next) == next) set_signal_action(signal, {});  // the host's own fault
    return;
  }
  auto& thread = *to_pointer<guest_thread_t>(to_word(context.uc_stack.ss_sp) -
                                             offsetof(guest_thread_t, host_signal_stack));
  thread.caught_signal = *details;
  thread.has_signal = 1;
  context.uc_sigmask.__val[0] = ~fault_signals;
  pc = static_cast<greg_t>(redirect_interrupted_call(pc));
  events.publish();
}

// A handler starts with the floating-point and vector registers in their initial state.
void reset_extended_state(cpu_state_t& cpu) {
  constexpr size_t mxcsr_offset = 24, component_mask_offset = 512;
  constexpr uint32_t default_mxcsr = 0x1f80;
  std::memcpy(&cpu.xsave_area[mxcsr_offset], &default_mxcsr, sizeof default_mxcsr);
  cpu.xsave_area[component_mask_offset] &= ~switched_xsave_components;
}

}  // namespace

void set_signal_mask(signal_set_t mask) {
  invoke(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

void set_signal_action(int signal, const signal_action_t& action) {
  invoke(SYS_rt_sigaction, signal, &action, nullptr, sizeof(signal_set_t));
}

signal_action_t install_signal_handler(int signal, signal_handler_t handler, uint64_t flags) {
  const signal_action_t action{to_word(handler), flags | SA_SIGINFO | has_restorer_flag,
                               to_word(&layerprof_return_from_signal), all_signals};
  signal_action_t previous;
  invoke(SYS_rt_sigaction, signal, &action, &previous, sizeof(signal_set_t));
  return previous;
}

void signal_table_t::install(int signal) const {
  const signal_action_t& action = actions_[signal];
  if (action.handler <= ignore_handler && !is_fault_signal(signal))
    return set_signal_action(signal, action);
  install_signal_handler(signal, catch_signal,
                         SA_ONSTACK | (action.flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)));
}

void signal_table_t::intercept_handlers(code_buffer_t& buffer) {
  guarded_buffer = &buffer;
  for (int signal = 1; signal < std::ssize(actions_); ++signal) {
    invoke(SYS_rt_sigaction, signal, nullptr, &actions_[signal], sizeof(signal_set_t));
    if (actions_[signal].handler > ignore_handler || is_fault_signal(signal)) install(signal);
  }
}

// Setting a default action again would discard a pending SIGCHLD, so those are left alone.
void signal_table_t::restore_handlers() const {
  for (int signal = 1; signal < std::ssize(actions_); ++signal) {
    if (actions_[signal].handler > ignore_handler || is_fault_signal(signal))
      set_signal_action(signal, actions_[signal]);
  }
}

int64_t signal_table_t::emulate_sigaction(const system_call_t& call) {
  const auto signal = static_cast<int>(call[1]);
  if (!is_catchable(signal) || call[4] != sizeof(signal_set_t)) return invoke(call);
  const signal_action_t previous = actions_[signal];
  if (signal_action_t action; call[2] != 0) {
    if (!read_guest(call[2], action)) return -EFAULT;
    actions_[signal] = action;
    install(signal);
  }
  return call[3] == 0 || write_guest(call[3], previous) ? 0 : -EFAULT;
}

int64_t signal_table_t::emulate_sigaltstack(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  stack_t previous = thread.signal_stack;
  if (is_on_signal_stack(thread)) previous.ss_flags |= SS_ONSTACK;
  if (stack_t stack{}; call[1] != 0) {
    if (!read_guest(call[1], stack)) return -EFAULT;
    if (is_on_signal_stack(thread)) return -EPERM;
    const uint32_t mode = stack.ss_flags & ~auto_disarm_flag;
    if (mode > SS_DISABLE) return -EINVAL;
    if (mode != SS_DISABLE && stack.ss_size < min_signal_stack_bytes) return -ENOMEM;
    stack.ss_flags &= ~SS_ONSTACK;
    thread.signal_stack = mode == SS_DISABLE ? stack_t{nullptr, SS_DISABLE, 0} : stack;
  }
  return call[2] == 0 || write_guest(call[2], previous) ? 0 : -EFAULT;
}

bool signal_table_t::restarts_calls(const guest_thread_t& thread) const {
  return (actions_[thread.caught_signal.si_signo].flags & SA_RESTART) != 0;
}

bool signal_table_t::deliver(guest_thread_t& thread) {
  const int signal = thread.caught_signal.si_signo;
  const signal_action_t action = actions_[signal];
  if (action.handler == 0) return false;
  thread.schedule->needs_mask_update = true;
  if (action.handler == ignore_handler) {
    thread.has_signal = 0;
    return true;
  }

  cpu_state_t& cpu = thread.cpu;
  const stack_t stack = thread.signal_stack;
  const bool switches_stack =
      (action.flags & SA_ONSTACK) != 0 && stack.ss_size != 0 && !is_on_signal_stack(thread);
  const uint64_t top =
      switches_stack ? to_word(stack.ss_sp) + stack.ss_size : cpu.registers[rsp] - red_zone_bytes;
  const size_t xsave_bytes = thread.get_xsave_bytes();
  const uint64_t xsave_address = (top - xsave_bytes) / 64 * 64;
  const uint64_t frame_address = (xsave_address - sizeof(signal_frame_t)) / 16 * 16 - 8;

  ucontext_t context{};
  thread.store_context(context);
  context.uc_mcontext.fpregs = to_pointer<_libc_fpstate>(xsave_address);
  signal_frame_t frame{action.restorer, {}, thread.caught_signal};
  std::memcpy(frame.context.data(), &context, kernel_context_bytes);
  if (copy_checked(to_pointer(xsave_address), cpu.xsave_area.data(), xsave_bytes) != xsave_bytes ||
      !write_guest(frame_address, frame))
    return false;

  constexpr uint64_t direction_flag = 0x400;
  cpu.pc = action.handler;
  cpu.flags &= ~direction_flag;
  cpu.registers[rsp] = frame_address;
  cpu.registers[rax] = 0;
  cpu.registers[rdi] = signal;
  cpu.registers[rsi] = frame_address + offsetof(signal_frame_t, details);
  cpu.registers[rdx] = frame_address + offsetof(signal_frame_t, context);
  reset_extended_state(cpu);
  thread.signal_mask |=
      action.mask | ((action.flags & SA_NODEFER) != 0 ? 0 : to_signal_set(signal));
  if ((stack.ss_flags & auto_disarm_flag) != 0) thread.signal_stack = {nullptr, SS_DISABLE, 0};
  if ((action.flags & SA_RESETHAND) != 0) {
    actions_[signal].handler = 0;
    install(signal);
  }
  thread.has_signal = 0;
  return true;
}

bool signal_table_t::return_from_handler(guest_thread_t& thread) {
  ucontext_t context{};
  thread.schedule->needs_mask_update = true;
  return copy_checked(&context, to_pointer(thread.cpu.registers[rsp]), kernel_context_bytes) ==
             kernel_context_bytes &&
         (context.uc_mcontext.gregs[REG_EFL] & trapping_flags) == 0 && thread.load_context(context);
}

}  // namespace layerprof::translator
