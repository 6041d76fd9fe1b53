#include "harness/translator/system.hpp"

#include <linux/futex.h>
#include <sys/mman.h>

asm(R"(
  .pushsection .text
  .intel_syntax noprefix
  .macro define name
    .globl \name
    .hidden \name
    \name:
  .endm
  .macro load_system_call  # from the system_call_t at rdi
    mov rax, [rdi]
    mov rsi, [rdi + 16]
    mov rdx, [rdi + 24]
    mov r10, [rdi + 32]
    mov r8, [rdi + 40]
    mov r9, [rdi + 48]
    mov rdi, [rdi + 8]
  .endm

define layerprof_system_call
  mov r11, rsi
  load_system_call
define layerprof_system_call_begin
  cmp dword ptr [r11], 0
  jne layerprof_system_call_restart
  syscall
define layerprof_system_call_end
  ret
define layerprof_system_call_restart
  mov rax, -512
  ret

define layerprof_copy
  mov rcx, rdx
define layerprof_copy_begin
  rep movsb
define layerprof_copy_end
  mov rax, rdx
  sub rax, rcx
  ret

define layerprof_call_on_stack
  mov rsp, rdx
  call rsi
  ud2

define layerprof_clone
  push rbx
  push rbp
  mov rbx, rsi
  mov rbp, rdx
  load_system_call
  syscall
  test rax, rax
  jz 1f
  pop rbp
  pop rbx
  ret
1:mov rdi, rbp
  call rbx
  ud2

define layerprof_load_context
  mov rsp, rdi
define layerprof_return_from_signal
  mov eax, 15  # rt_sigreturn
  syscall
  .att_syntax
  .popsection
)");

namespace layerprof::translator {

extern "C" {
int64_t layerprof_system_call(const system_call_t* call, const std::atomic<uint32_t>* has_signal);
size_t layerprof_copy(void* destination, const void* source, size_t bytes);
extern const char layerprof_system_call_begin, layerprof_system_call_end,
    layerprof_system_call_restart, layerprof_copy_begin, layerprof_copy_end;
}

int64_t invoke(const system_call_t& call) {
  int64_t result = 0;
  asm volatile("mov %5, %%r10; mov %6, %%r8; mov %7, %%r9; syscall"
               : "=a"(result)
               : "0"(call[0]), "D"(call[1]), "S"(call[2]), "d"(call[3]), "m"(call[4]), "m"(call[5]),
                 "m"(call[6])
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return result;
}

int64_t invoke_interruptibly(const system_call_t& call, const std::atomic<uint32_t>& has_signal) {
  return layerprof_system_call(&call, &has_signal);
}

// The kernel moves the pc back to the syscall instruction if it would restart the call.
uint64_t redirect_interrupted_call(uint64_t pc) {
  const bool is_before_call =
      pc >= to_word(&layerprof_system_call_begin) && pc < to_word(&layerprof_system_call_end);
  return is_before_call ? to_word(&layerprof_system_call_restart) : pc;
}

uint64_t redirect_faulting_copy(uint64_t pc) {
  return pc == to_word(&layerprof_copy_begin) ? to_word(&layerprof_copy_end) : pc;
}

size_t copy_checked(void* destination, const void* source, size_t bytes) {
  return layerprof_copy(destination, source, bytes);
}

uint8_t* map_memory(size_t bytes) {
  const int64_t address = invoke(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return address < 0 ? nullptr : to_pointer<uint8_t>(address);
}

void unmap_memory(void* memory, size_t bytes) {
  invoke(SYS_munmap, memory, bytes);
}

int64_t get_nanoseconds(clockid_t clock) {
  timespec now{};
  invoke(SYS_clock_gettime, clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void wait_on_futex(const std::atomic<uint32_t>& word, uint32_t expected, int64_t deadline) {
  const timespec limit{deadline / 1'000'000'000, deadline % 1'000'000'000};
  invoke(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
         deadline == no_deadline ? nullptr : &limit, 0, FUTEX_BITSET_MATCH_ANY);
}

void wake_futex(const std::atomic<uint32_t>& word) {
  invoke(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

bool is_thread_alive(int64_t thread_id) {
  return invoke(SYS_tgkill, invoke(SYS_getpid), thread_id, 0) == 0;
}

}  // namespace layerprof::translator
