#pragma once

#include "harness/translator/system.hpp"

namespace layerprof::translator {

// General-purpose registers, by their encoding.
enum gpr_t : uint8_t { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, no_register = 16 };
inline constexpr size_t register_count = 16;
using registers_t = std::array<uint64_t, register_count>;

// The XSAVE components that belong to a guest thread: x87, SSE, AVX and the three of AVX-512.
inline constexpr uint32_t switched_xsave_components = 0xe7;

// The trap and alignment-check flags, with which the translator's own code would raise signals.
inline constexpr uint64_t trapping_flags = 0x40100;

// A guest thread's processor state, while the thread is not executing.
struct cpu_state_t {
  alignas(64) std::array<uint8_t, 16384> xsave_area;  // in the format of a signal frame
  registers_t registers;
  uint64_t flags, pc, fs_base;
};

}  // namespace layerprof::translator
