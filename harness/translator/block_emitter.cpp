#include "harness/translator/block_emitter.hpp"

#include <algorithm>
#include <utility>

namespace layerprof::translator {
namespace {

constexpr size_t loop_alignment = 32;

// Returns a register that can replace rip as the base of the instruction's memory operand.
gpr_t find_scratch_base(const instruction_t& instruction) {
  const ZydisDecodedInstructionRaw& raw = instruction.decoded.raw;
  bool is_extended = raw.rex.B != 0;  // the prefix selects r8 to r15
  if (instruction.decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) is_extended = raw.vex.B == 0;
  if (instruction.decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_XOP) is_extended = raw.xop.B == 0;
  if (instruction.decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
    is_extended = raw.evex.B == 0;
  // No instruction with a memory operand uses all three candidates.
  for (const gpr_t low : {rbx, rsi, rdi}) {
    const auto candidate = static_cast<gpr_t>(low + (is_extended ? 8 : 0));
    const auto is_candidate = [&](const ZydisDecodedOperand& operand) {
      return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
             get_enclosing_gpr(operand.reg.value) == candidate;
    };
    if (std::ranges::none_of(instruction.get_operands(), is_candidate)) return candidate;
  }
  std::unreachable();
}

class emitter_t {
 public:
  emitter_t(code_buffer_t& buffer, std::span<const instruction_t> instructions,
            const block_plan_t& plan)
      : buffer_(buffer),
        out_(buffer.assembler()),
        data_(buffer.data()),
        instructions_(instructions),
        plan_(plan),
        block_(plan.block) {}

  uint8_t* emit(uint32_t block_index, bool is_mutable) {
    uint8_t* entry_point = emit_entry_checks();
    if (is_mutable) emit_code_check();
    emit_record(block_index);
    if (block_.kind == block_kind_t::compressed_loop) {
      const size_t padding = -to_word(out_.position()) % loop_alignment;
      ZydisEncoderNopFill(out_.position(), padding);
      out_ = assembler_t(out_.position() + padding);
    }
    body_ = out_.position();

    auto capture = plan_.captures.begin();
    for (size_t index = 0; index < instructions_.size(); ++index) {
      for (; capture != plan_.captures.end() && capture->instruction == index; ++capture)
        emit_capture(*capture);
      if (index + 1 < instructions_.size()) emit_copy(instructions_[index]);
    }
    emit_last(instructions_.back());

    for (const auto& [displacement, target] : links_) {
      assembler_t::resolve(displacement, out_.position());
      buffer_.emit_exit({exit_kind_t::unlinked, target, displacement});
    }
    if (return_address_load_ != nullptr) {
      assembler_t::resolve(return_address_load_, out_.position());
      out_.emit_64(block_.end_address);
    }
    return entry_point;
  }

 private:
  // Emits an exit from a point at which rcx is spilled, and returns its address.
  const uint8_t* emit_early_exit(exit_kind_t kind) {
    const uint8_t* stub = out_.position();
    out_.load(rcx, &data_.spills[0]);
    buffer_.emit_exit({kind, block_.address});
    return stub;
  }

  // Returns the entry point. From there until the end of emit_record, rcx is spilled.
  uint8_t* emit_entry_checks() {
    const bool is_atomic = instructions_.front().kind == instruction_kind_t::atomic;
    const uint8_t* atomic_exit = is_atomic ? emit_early_exit(exit_kind_t::atomic) : nullptr;
    const uint8_t* buffer_full_exit = emit_early_exit(exit_kind_t::buffer_full);
    uint8_t* entry_point = out_.position();
    out_.store(&data_.spills[0], rcx);
    out_.emit({0x0f, 0xb6, 0x0d});  // movzx ecx, byte 2 of the cursor
    out_.emit_relative(reinterpret_cast<const uint8_t*>(&data_.record_cursor) + 2);
    out_.jump_if_rcx_is_zero(buffer_full_exit);
    if (is_atomic) {
      out_.load(rcx, &data_.may_run_atomic);
      out_.jump_if_rcx_is_zero(atomic_exit);
      out_.load(rcx, &data_.is_only_runnable);
      out_.store(&data_.may_run_atomic, rcx);
    }
    return entry_point;
  }

  // Compares the guest's code with the bytes that were translated, and exits if they differ.
  void emit_code_check() {
    const auto emit_restore = [&] {
      out_.emit({0x04, 0x7f, 0x9e});  // add al, 127; sahf
      out_.load(rax, &data_.spills[1]);
      out_.load(rdx, &data_.spills[2]);
    };
    uint8_t* skip = out_.emit_unresolved({0xe9});
    const uint8_t* mismatch = out_.position();
    emit_restore();
    emit_early_exit(exit_kind_t::stale_code);
    assembler_t::resolve(skip, out_.position());

    out_.store(&data_.spills[1], rax);
    out_.store(&data_.spills[2], rdx);
    out_.emit({0x9f, 0x0f, 0x90, 0xc0});  // lahf; seto al
    out_.load_constant(rcx, block_.address);
    const std::span code(instructions_.front().bytes.data(), block_.end_address - block_.address);
    const size_t step = code.size() < 8 ? 1 : 8;
    for (size_t next = 0; next < code.size(); next += step) {
      const size_t offset = std::min(next, code.size() - step);
      if (step == 1) {
        out_.emit(
            {0x80, 0x79, static_cast<int>(offset), code[offset]});  // cmp [rcx + offset], byte
      } else {
        out_.emit({0x48, 0xba});  // mov rdx, 8 bytes
        out_.emit_bytes(code.subspan(offset, 8));
        out_.emit({0x48, 0x39, 0x91});  // cmp [rcx + offset], rdx
        out_.emit_32(offset);
      }
      out_.emit({0x0f, 0x85});  // jne
      out_.emit_relative(mismatch);
    }
    emit_restore();
  }

  // Appends the record, with the registers that are needed as they are at the block's entry.
  void emit_record(uint32_t block_index) {
    out_.load(rcx, static_cast<const void*>(&data_.record_cursor));
    out_.emit({0x48, 0xc7, 0x01});  // mov qword [rcx], block_index
    out_.emit_32(block_index);
    for (size_t number = 0; number < register_count; ++number) {
      if (number != rcx && plan_.entry_slots[number] != 0)
        out_.store_at(rcx, 8 * plan_.entry_slots[number], static_cast<gpr_t>(number));
    }
    out_.emit({0x48, 0x8d, 0x89});  // lea rcx, [rcx + the record's size]
    out_.emit_32(uint64_t{8} * block_.slot_count);
    out_.store(static_cast<const void*>(&data_.record_cursor), rcx);
    out_.load(rcx, &data_.spills[0]);
    if (plan_.entry_slots[rcx] != 0)
      emit_capture({0, capture_t::file_t::gpr, rcx, plan_.entry_slots[rcx]});
  }

  void emit_capture(const capture_t& capture) {
    using enum capture_t::file_t;
    const gpr_t base = capture.file == gpr && capture.number == rcx ? rax : rcx;
    const int offset = 8 * (capture.slot - block_.slot_count);
    out_.store(&data_.spills[0], base);
    out_.load(base, static_cast<const void*>(&data_.record_cursor));
    if (capture.file == gpr) {
      out_.store_at(base, offset, static_cast<gpr_t>(capture.number));
    } else if (capture.file == ymm) {
      out_.store_ymm_at(base, offset, capture.number);
    } else if (capture.file == zmm) {
      out_.store_zmm_at(base, offset, capture.number);
    } else {
      out_.store_opmask_at(base, offset, capture.number, capture.file == wide_opmask);
    }
    out_.load(base, &data_.spills[0]);
  }

  void emit_final_counter() {
    emit_capture(
        {0, capture_t::file_t::gpr, plan_.counter, static_cast<uint16_t>(block_.slot_count - 1)});
  }

  void emit_copy(const instruction_t& instruction) {
    const ZydisDecodedInstructionRaw& raw = instruction.decoded.raw;
    const auto displacement =
        static_cast<int64_t>(raw.disp.value + instruction.address - to_word(out_.position()));
    const bool needs_base =
        instruction.is_rip_relative() && !std::in_range<std::int32_t>(displacement);
    const gpr_t base = needs_base ? find_scratch_base(instruction) : no_register;
    if (needs_base) {
      out_.store(&data_.spills[0], base);
      out_.load_constant(base, instruction.get_end_address());
    }
    buffer_.add_fault_point(instruction.address, base);
    uint8_t* copy = out_.position();
    out_.emit_bytes(instruction.bytes);
    if (needs_base) {
      copy[raw.modrm.offset] = static_cast<uint8_t>(0x80 | raw.modrm.reg << 3 | (base & 7));
      out_.load(base, &data_.spills[0]);
    } else if (instruction.is_rip_relative()) {
      assembler_t(copy + raw.disp.offset).emit_32(displacement);
    }
  }

  void emit_link(std::initializer_list<int> opcode, uint64_t target) {
    links_.emplace_back(out_.emit_unresolved(opcode), target);
  }

  void emit_conditional_branch(const instruction_t& branch) {
    const int opcode = branch.decoded.opcode, near_opcode = 0x80 | (opcode & 15);
    if (block_.kind == block_kind_t::compressed_loop) {
      out_.emit({0x0f, near_opcode});
      out_.emit_relative(body_);
      emit_final_counter();
    } else if (plan_.is_spin_loop) {
      uint8_t* not_taken = out_.emit_unresolved({0x0f, near_opcode ^ 1});
      buffer_.emit_exit({exit_kind_t::spin, block_.address});
      assembler_t::resolve(not_taken, out_.position());
    } else if (branch.is_counter_branch()) {
      if (branch.decoded.address_width == 32) out_.emit({0x67});
      emit_link({opcode, 2, 0xeb, 5, 0xe9}, branch.get_direct_target());
    } else {
      emit_link({0x0f, near_opcode}, branch.get_direct_target());
    }
    emit_link({0xe9}, block_.end_address);
  }

  // Loads the operand of an indirect jump or call into rcx.
  void emit_target_load(const instruction_t& instruction) {
    const ZydisDecodedInstructionRaw& raw = instruction.decoded.raw;
    if (instruction.is_rip_relative())
      out_.load_constant(rcx, instruction.get_end_address() + raw.disp.value);
    buffer_.add_fault_point(instruction.address, rcx);
    if ((instruction.decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS) != 0) out_.emit({0x64});
    if (instruction.is_rip_relative()) return out_.emit({0x48, 0x8b, 0x09});  // mov rcx, [rcx]
    out_.emit(
        {0x48 | raw.rex.X << 1 | raw.rex.B, 0x8b, raw.modrm.mod << 6 | rcx << 3 | raw.modrm.rm});
    out_.emit_bytes(instruction.bytes.subspan(raw.modrm.offset + 1));
  }

  void emit_jump_or_call(const instruction_t& instruction) {
    if (!instruction.is_direct()) {
      out_.store(&data_.spills[0], rcx);
      emit_target_load(instruction);
    }
    if (instruction.kind == instruction_kind_t::call) {
      // The guest's own return address is pushed, so unwinding and longjmp see an ordinary stack.
      buffer_.add_fault_point(instruction.address, instruction.is_direct() ? no_register : rcx);
      return_address_load_ = out_.emit_unresolved({0xff, 0x35});  // push [rip + displacement]
    }
    if (instruction.is_direct()) return emit_link({0xe9}, instruction.get_direct_target());
    buffer_.emit_indirect_jump();
  }

  void emit_return(const instruction_t& instruction) {
    out_.store(&data_.spills[0], rcx);
    buffer_.add_fault_point(instruction.address);
    out_.emit({0x59});  // pop rcx
    if (instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      out_.emit({0x48, 0x8d, 0xa4, 0x24});  // lea rsp, [rsp + operand]
      out_.emit_32(instruction.operands[0].imm.value.u);
    }
    buffer_.emit_indirect_jump();
  }

  void emit_last(const instruction_t& last) {
    switch (last.kind) {
      case instruction_kind_t::conditional_branch:
        return emit_conditional_branch(last);
      case instruction_kind_t::jump:
      case instruction_kind_t::call:
        return emit_jump_or_call(last);
      case instruction_kind_t::return_:
        return emit_return(last);
      case instruction_kind_t::system_call:
        return buffer_.emit_exit({exit_kind_t::system_call, last.address});
      case instruction_kind_t::pop_flags:
        return buffer_.emit_exit({exit_kind_t::pop_flags, last.address});
      case instruction_kind_t::pause:
        return buffer_.emit_exit({exit_kind_t::spin, block_.end_address});
      default:
        emit_copy(last);
        if (block_.kind == block_kind_t::repeated_string) emit_final_counter();
        emit_link({0xe9}, block_.end_address);
    }
  }

  code_buffer_t& buffer_;
  assembler_t& out_;
  runtime_data_t& data_;
  std::span<const instruction_t> instructions_;
  const block_plan_t& plan_;
  const block_t& block_;
  const uint8_t* body_ = nullptr;
  uint8_t* return_address_load_ = nullptr;
  std::vector<std::pair<uint8_t*, uint64_t>> links_;  // a branch's displacement and its target
};

}  // namespace

uint8_t* emit_block(code_buffer_t& buffer, std::span<const instruction_t> instructions,
                    const block_plan_t& plan, uint32_t block_index, bool is_mutable) {
  return emitter_t(buffer, instructions, plan).emit(block_index, is_mutable);
}

}  // namespace layerprof::translator
