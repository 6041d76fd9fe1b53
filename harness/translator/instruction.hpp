#pragma once

#include <Zydis/Zydis.h>

#include <span>

#include "harness/translator/registers.hpp"

namespace layerprof::translator {

// How an instruction is translated. Only the first two kinds can be followed by another
// instruction in a block.
enum class instruction_kind_t : uint8_t {
  plain,
  atomic,           // starts a block, since it is a scheduling point
  repeated_string,  // is a block of its own
  conditional_branch,
  jump,
  call,
  return_,
  system_call,
  pause,
  pop_flags,  // emulated, since it could set the trap flag
  unsupported,
};

// One decoded instruction of a guest.
struct instruction_t {
  // Returns false unless `code`, which is a copy of the memory at `guest_address`, starts with a
  // valid instruction.
  bool decode(uint64_t guest_address, std::span<const uint8_t> code);

  uint64_t get_end_address() const { return address + decoded.length; }
  std::span<const ZydisDecodedOperand> get_operands() const {
    return {operands.data(), decoded.operand_count};
  }
  bool is_rip_relative() const {
    return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && decoded.raw.modrm.mod == 0 &&
           decoded.raw.modrm.rm == 5;
  }
  bool writes_memory() const;

  // For branches, jumps and calls.
  bool is_direct() const { return operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE; }
  uint64_t get_direct_target() const { return get_end_address() + operands[0].imm.value.s; }
  // Whether it is `loop` or `jrcxz`, which have only an 8-bit displacement.
  bool is_counter_branch() const { return decoded.opcode >= 0xe0 && decoded.opcode <= 0xe3; }

  uint64_t address;
  std::span<const uint8_t> bytes;
  instruction_kind_t kind;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

// Returns the general-purpose register that contains `name`, or no_register.
gpr_t get_enclosing_gpr(ZydisRegister name);

inline bool is_written(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

}  // namespace layerprof::translator
