#include "harness/translator/register_tracker.hpp"

namespace layerprof::translator {
namespace {

gpr_t get_gpr(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? get_enclosing_gpr(operand.reg.value)
                                                     : no_register;
}

}  // namespace

bool register_tracker_t::execute_affine(const instruction_t& instruction) {
  const ZydisDecodedOperand &destination = instruction.operands[0],
                            &source = instruction.operands[1];
  if (get_gpr(destination) == no_register || destination.size != 64) return false;
  value_t& value = values_[get_gpr(destination)];
  switch (const ZydisMnemonic mnemonic = instruction.decoded.mnemonic) {
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
      value.offset += mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1;
      return true;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
      if (source.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) return false;
      value.offset += mnemonic == ZYDIS_MNEMONIC_ADD ? source.imm.value.s : -source.imm.value.s;
      return true;
    case ZYDIS_MNEMONIC_MOV:
      if (get_gpr(source) == no_register) return false;
      value = values_[get_gpr(source)];
      return true;
    case ZYDIS_MNEMONIC_LEA:
      if (source.mem.index != ZYDIS_REGISTER_NONE || instruction.decoded.address_width != 64 ||
          get_enclosing_gpr(source.mem.base) == no_register)
        return false;
      value = values_[get_enclosing_gpr(source.mem.base)];
      value.offset += source.mem.disp.value;
      return true;
    default:
      return false;
  }
}

void register_tracker_t::execute(const instruction_t& instruction) {
  if (execute_affine(instruction)) return;
  std::span operands = instruction.get_operands();
  const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
  if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP) {
    const int bytes = instruction.decoded.operand_width / 8;
    values_[rsp].offset += mnemonic == ZYDIS_MNEMONIC_POP ? bytes : -bytes;
    operands = operands.first(1);
  }
  for (const ZydisDecodedOperand& operand : operands) {
    if (is_written(operand) && get_gpr(operand) != no_register)
      values_[get_gpr(operand)] = {symbol_count_++, 0};
  }
}

bool is_stateless_loop(std::span<const instruction_t> body) {
  uint32_t written = 0, live_in = 0;  // masks of registers
  ZydisAccessedFlagsMask written_flags = 0;
  bool reads_memory = false;
  for (const instruction_t& instruction : body) {
    if (instruction.writes_memory()) return false;
    if (const ZydisAccessedFlags* flags = instruction.decoded.cpu_flags) {
      if ((flags->tested & ~written_flags) != 0) return false;
      written_flags |= flags->modified | flags->set_0 | flags->set_1;
    }
    uint32_t reads = 0, writes = 0;
    for (const ZydisDecodedOperand& operand : instruction.get_operands()) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
        reads |=
            1U << get_enclosing_gpr(operand.mem.base) | 1U << get_enclosing_gpr(operand.mem.index);
        reads_memory |= operand.mem.type == ZYDIS_MEMOP_TYPE_MEM;
      } else if (const gpr_t number = get_gpr(operand); number != no_register) {
        if ((operand.actions & ~ZYDIS_OPERAND_ACTION_WRITE) != 0) reads |= 1U << number;
        if (is_written(operand)) writes |= 1U << number;
      } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 operand.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN) {
        return false;  // vector and x87 registers are not tracked
      }
    }
    live_in |= reads & ~written;
    written |= writes;
  }
  return reads_memory && (live_in & written) == 0;
}

}  // namespace layerprof::translator
