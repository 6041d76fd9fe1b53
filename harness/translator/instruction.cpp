#include "harness/translator/instruction.hpp"

#include <algorithm>

namespace layerprof::translator {
namespace {

// Whether the instruction depends on its own address in a way that is not translated, raises a
// signal by design, or uses state that is not switched between guest threads.
bool is_unsupported(const instruction_t& instruction) {
  const ZydisDecodedInstruction& decoded = instruction.decoded;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_AMX_TILE:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_SGX:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_UINTR:
      return true;
    default:
      break;
  }
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_WRFSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_WRPKRU:
    case ZYDIS_MNEMONIC_XABORT:
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
      return true;
    default:
      break;
  }
  const auto writes_segment = [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_written(operand) &&
           ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_SEGMENT;
  };
  const bool is_near_transfer =
      decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && !instruction.is_counter_branch();
  const bool has_short_address = decoded.address_width != 64;
  return decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
         (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) != 0 ||
         (has_short_address && instruction.is_rip_relative()) ||
         (has_short_address && is_near_transfer && !instruction.is_direct()) ||
         (has_short_address && decoded.meta.category == ZYDIS_CATEGORY_STRINGOP) ||
         std::ranges::any_of(instruction.get_operands(), writes_segment);
}

instruction_kind_t classify(const instruction_t& instruction) {
  using enum instruction_kind_t;
  const ZydisDecodedInstruction& decoded = instruction.decoded;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL) return system_call;
  if (is_unsupported(instruction)) return unsupported;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_PAUSE) return pause;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_POPFQ) return pop_flags;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
      return conditional_branch;
    case ZYDIS_CATEGORY_UNCOND_BR:
      return jump;
    case ZYDIS_CATEGORY_CALL:
      return call;
    case ZYDIS_CATEGORY_RET:
      return return_;
    case ZYDIS_CATEGORY_STRINGOP:
      return (decoded.attributes &
              (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) != 0
                 ? repeated_string
                 : plain;
    default:
      break;
  }
  const bool is_exchange = decoded.mnemonic == ZYDIS_MNEMONIC_XCHG && instruction.writes_memory();
  return is_exchange || (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 ? atomic : plain;
}

}  // namespace

bool instruction_t::decode(uint64_t guest_address, std::span<const uint8_t> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderContext context;
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeInstruction(&decoder, &context, code.data(), code.size(), &decoded)))
    return false;
  operands[0] = {};
  if (decoded.operand_count != 0 &&
      !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded, operands.data(),
                                               decoded.operand_count)))
    return false;
  address = guest_address;
  bytes = code.first(decoded.length);
  kind = classify(*this);
  return true;
}

bool instruction_t::writes_memory() const {
  return std::ranges::any_of(get_operands(), [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && is_written(operand);
  });
}

gpr_t get_enclosing_gpr(ZydisRegister name) {
  const ZydisRegister widest = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  const bool is_gpr = widest >= ZYDIS_REGISTER_RAX && widest <= ZYDIS_REGISTER_R15;
  return is_gpr ? static_cast<gpr_t>(widest - ZYDIS_REGISTER_RAX) : no_register;
}

}  // namespace layerprof::translator
