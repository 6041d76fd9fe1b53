#pragma once

#include <span>
#include <vector>

#include "harness/sampler/address_space.hpp"

namespace layerprof::sampler {

// The bytes that are copied from the top of a sampled thread's stack.
constexpr size_t stack_snapshot_bytes = size_t{32} << 10;

struct call_stack_t {
  // The innermost frame is first. Each outer address lies within its call instruction.
  std::vector<code_address_t> frames;
  bool is_complete = false;  // whether the last frame is the thread's entry point

  auto operator<=>(const call_stack_t&) const = default;
};

// Walks a thread's stack by its modules' call frame information. `stack` is a copy of the memory
// that begins at the stack pointer. The walk stops at the first frame that it cannot recover.
call_stack_t unwind_stack(const address_space_t& space, registers_t registers,
                          std::span<const std::byte> stack);

}  // namespace layerprof::sampler
