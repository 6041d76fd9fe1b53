#pragma once

#include "harness/translator/instruction.hpp"

namespace layerprof::translator {

// Symbolic execution of a block: each general-purpose register is a symbol plus a constant. Symbols
// 0 to 15 are the registers' values at the block's entry. Any other result gets a new symbol.
class register_tracker_t {
 public:
  struct value_t {
    size_t symbol;
    int64_t offset;
  };

  register_tracker_t() {
    for (size_t number = 0; number < register_count; ++number) values_[number] = {number, 0};
  }

  value_t get_value(size_t number) const { return values_[number]; }
  void execute(const instruction_t& instruction);

 private:
  // Returns whether the instruction only adds a constant to a register or copies one.
  bool execute_affine(const instruction_t& instruction);

  std::array<value_t, register_count> values_{};
  size_t symbol_count_ = register_count;
};

// Whether a loop with this body passes no register or flag from one iteration to the next, and
// writes no memory. Such a loop can only end when memory changes.
bool is_stateless_loop(std::span<const instruction_t> body);

}  // namespace layerprof::translator
