#include "harness/translator/guest_thread.hpp"

#include <immintrin.h>

#include <new>

#include "harness/translator/signals.hpp"

namespace layerprof::translator {
namespace {

constexpr std::array<int, register_count> context_indices = {
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
// The kernel describes a signal frame's XSAVE area in bytes that the processor does not use.
constexpr size_t software_bytes_offset = 464;

}  // namespace

guest_thread_t* guest_thread_t::create() {
  uint8_t* memory = map_memory(sizeof(guest_thread_t));
  return memory != nullptr ? new (memory) guest_thread_t : nullptr;
}

void guest_thread_t::destroy() {
  this->~guest_thread_t();
  unmap_memory(this, sizeof(guest_thread_t));
}

bool guest_thread_t::load_context(const ucontext_t& context) {
  const uint64_t xsave_address = to_word(context.uc_mcontext.fpregs);
  _fpx_sw_bytes format{};
  if (!read_guest(xsave_address + software_bytes_offset, format) ||
      format.magic1 != FP_XSTATE_MAGIC1 || format.extended_size > cpu.xsave_area.size())
    return false;
  copy_checked(cpu.xsave_area.data(), to_pointer(xsave_address), format.extended_size);
  const greg_t* registers = context.uc_mcontext.gregs;
  for (size_t number = 0; number < register_count; ++number)
    cpu.registers[number] = registers[context_indices[number]];
  cpu.flags = registers[REG_EFL];
  cpu.pc = registers[REG_RIP];
  segments = registers[REG_CSGSFS];
  context_flags = context.uc_flags;
  signal_mask = context.uc_sigmask.__val[0];
  signal_stack = context.uc_stack;
  if (signal_stack.ss_size == 0) signal_stack.ss_flags = SS_DISABLE;
  return true;
}

void guest_thread_t::store_context(ucontext_t& context) const {
  greg_t* registers = context.uc_mcontext.gregs;
  for (size_t number = 0; number < register_count; ++number)
    registers[context_indices[number]] = static_cast<greg_t>(cpu.registers[number]);
  registers[REG_EFL] = static_cast<greg_t>(cpu.flags);
  registers[REG_RIP] = static_cast<greg_t>(cpu.pc);
  registers[REG_CSGSFS] = static_cast<greg_t>(segments);
  context.uc_mcontext.fpregs = to_pointer<_libc_fpstate>(to_word(cpu.xsave_area.data()));
  context.uc_flags = context_flags;
  context.uc_sigmask.__val[0] = signal_mask;
  context.uc_stack = signal_stack;
}

size_t guest_thread_t::get_xsave_bytes() const {
  _fpx_sw_bytes format{};
  std::memcpy(&format, &cpu.xsave_area[software_bytes_offset], sizeof format);
  return format.extended_size;
}

system_call_t guest_thread_t::get_system_call() const {
  const registers_t& registers = cpu.registers;
  return {static_cast<uint32_t>(registers[rax]),
          registers[rdi],
          registers[rsi],
          registers[rdx],
          registers[r10],
          registers[r8],
          registers[r9]};
}

void guest_thread_t::finish_system_call(int64_t result) {
  cpu.pc += system_call_bytes;
  cpu.registers[rax] = result;
  cpu.registers[rcx] = cpu.pc;
  cpu.registers[r11] = cpu.flags;
}

void guest_thread_t::send(command_t command) {
  commands |= command;
  wake_futex(commands);
}

uint32_t guest_thread_t::receive_commands() {
  while (commands == 0) wait_on_futex(commands, 0);
  return commands.exchange(0);
}

void guest_thread_t::install_host_signal_stack() {
  const stack_t stack{host_signal_stack.data(), 0, host_signal_stack.size()};
  invoke(SYS_sigaltstack, &stack, nullptr);
}

void guest_thread_t::resume_natively() {
  set_signal_mask(all_signals);
  if (has_signal != 0) {
    invoke(SYS_rt_tgsigqueueinfo, invoke(SYS_getpid), thread_id, caught_signal.si_signo,
           &caught_signal);
  }
  _writefsbase_u64(cpu.fs_base);
  ucontext_t context{};
  store_context(context);
  has_resumed = true;
  layerprof_load_context(&context);
}

}  // namespace layerprof::translator
