#pragma once

#include <cstring>
#include <initializer_list>
#include <span>

#include "harness/translator/registers.hpp"

namespace layerprof::translator {

// Encodes the few instructions that the translator adds to a guest's code. None of the named ones
// changes the flags. A `variable` is addressed relative to rip, so it must be within 2 GiB.
class assembler_t {
 public:
  explicit assembler_t(uint8_t* position) : position_(position) {}

  uint8_t* position() const { return position_; }

  void emit(std::initializer_list<int> bytes) {
    for (const int byte : bytes) *position_++ = static_cast<uint8_t>(byte);
  }
  void emit_bytes(std::span<const uint8_t> bytes) {
    std::memcpy(position_, bytes.data(), bytes.size());
    position_ += bytes.size();
  }
  void emit_32(uint64_t value) { emit_bytes({to_bytes(value).data(), 4}); }
  void emit_64(uint64_t value) { emit_bytes(to_bytes(value)); }

  // Emits the 32-bit displacement of `target`, in an instruction with `trailing_bytes` after it.
  void emit_relative(const void* target, size_t trailing_bytes = 0) {
    emit_32(to_word(target) - to_word(position_ + 4 + trailing_bytes));
  }

  // Emits `opcode` with a placeholder for a 32-bit displacement, and returns the latter's address.
  uint8_t* emit_unresolved(std::initializer_list<int> opcode) {
    emit(opcode);
    emit_32(0);
    return position_ - 4;
  }
  static void resolve(uint8_t* displacement, const void* target) {
    assembler_t(displacement).emit_relative(target);
  }

  void store(const void* variable, gpr_t source) { emit_rip_relative(0x89, source, variable); }
  void load(gpr_t destination, const void* variable) {
    emit_rip_relative(0x8b, destination, variable);
  }
  void load_address(gpr_t destination, const void* variable) {
    emit_rip_relative(0x8d, destination, variable);
  }
  void store_constant_32(const uint32_t* variable, uint32_t value) {
    emit({0xc7, 0x05});
    emit_relative(variable, 4);
    emit_32(value);
  }
  void load_constant(gpr_t destination, uint64_t value) {
    emit({0x48 | destination >> 3, 0xb8 | (destination & 7)});
    emit_64(value);
  }

  // These store to [base + offset], where `base` is rax or rcx.
  void store_at(gpr_t base, int offset, gpr_t source) {
    emit({0x48 | (source >> 3) << 2, 0x89});
    emit_memory_operand(source, base, offset);
  }
  void store_ymm_at(gpr_t base, int offset, int number) {
    emit({0xc5, (~number & 8) << 4 | 0x7e, 0x7f});  // vmovdqu
    emit_memory_operand(number, base, offset);
  }
  void store_zmm_at(gpr_t base, int offset, int number) {
    emit({0x62, (~number & 8) << 4 | 0x61 | (~number & 16), 0x7e, 0x48, 0x7f});  // vmovdqu32
    emit_memory_operand(number, base, offset);
  }
  // kmovq needs AVX-512BW, so kmovw is used where 16 bits suffice.
  void store_opmask_at(gpr_t base, int offset, int number, bool is_wide) {
    is_wide ? emit({0xc4, 0xe1, 0xf8, 0x91}) : emit({0xc5, 0xf8, 0x91});
    emit_memory_operand(number, base, offset);
  }

  void jump(const void* target) {
    emit({0xe9});
    emit_relative(target);
  }
  // `target` must be within 128 bytes.
  void jump_if_rcx_is_zero(const uint8_t* target) {
    emit({0xe3, static_cast<int>(target - (position_ + 2))});
  }

 private:
  static std::array<uint8_t, 8> to_bytes(uint64_t value) {
    return std::bit_cast<std::array<uint8_t, 8>>(value);
  }

  void emit_rip_relative(int opcode, gpr_t operand, const void* variable) {
    emit({0x48 | (operand >> 3) << 2, opcode, (operand & 7) << 3 | 5});
    emit_relative(variable);
  }

  void emit_memory_operand(int operand, gpr_t base, int offset) {
    emit({0x80 | (operand & 7) << 3 | base});
    emit_32(offset);
  }

  uint8_t* position_;
};

}  // namespace layerprof::translator
