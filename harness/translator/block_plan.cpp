#include "harness/translator/block_plan.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "harness/translator/register_tracker.hpp"

namespace layerprof::translator {
namespace {

constexpr int64_t max_merged_bytes = 256;
constexpr size_t merge_window = 8;  // how many earlier references a new one may join
// A loop is replayed in chunks in which the fastest reference advances by this many bytes.
constexpr int64_t chunk_bytes = 1024;

// Whether the instruction's memory operand is only a hint.
bool is_hint(const ZydisDecodedInstruction& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_WIDENOP:
      return true;
    default:
      return decoded.mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
  }
}

bool is_vector_masked_move(ZydisMnemonic mnemonic) {
  return mnemonic == ZYDIS_MNEMONIC_VMASKMOVPS || mnemonic == ZYDIS_MNEMONIC_VMASKMOVPD ||
         mnemonic == ZYDIS_MNEMONIC_VPMASKMOVD || mnemonic == ZYDIS_MNEMONIC_VPMASKMOVQ;
}

reference_kind_t get_reference_kind(const instruction_t& instruction,
                                    const ZydisDecodedOperand& operand) {
  using enum reference_kind_t;
  const ZydisDecodedInstruction& decoded = instruction.decoded;
  if (operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB) return gathered;
  if (is_vector_masked_move(decoded.mnemonic)) return masked;
  if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX || decoded.raw.evex.aaa == 0 ||
      decoded.avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID)
    return plain;
  if (decoded.meta.category == ZYDIS_CATEGORY_COMPRESS ||
      decoded.meta.category == ZYDIS_CATEGORY_EXPAND)
    return compressed;
  // In the other exception classes, the whole operand is accessed whatever the mask is.
  switch (decoded.meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E4:
    case ZYDIS_EXCEPTION_CLASS_E5:
    case ZYDIS_EXCEPTION_CLASS_E6:
    case ZYDIS_EXCEPTION_CLASS_E11:
      break;
    default:
      return plain;
  }
  const ZydisDecodedOperand& destination = instruction.operands[0];
  const bool has_element_per_mask_bit = destination.encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM ||
                                        destination.size <= 64 ||
                                        destination.element_count == operand.element_count;
  return has_element_per_mask_bit && operand.element_size % 8 == 0 ? masked : plain;
}

branch_kind_t get_branch_kind(const instruction_t& last) {
  switch (last.kind) {
    case instruction_kind_t::conditional_branch:
      return branch_kind_t::conditional;
    case instruction_kind_t::jump:
    case instruction_kind_t::call:
      return last.is_direct() ? branch_kind_t::direct : branch_kind_t::indirect;
    case instruction_kind_t::return_:
      return branch_kind_t::direct;
    default:
      return branch_kind_t::none;
  }
}

class planner_t {
 public:
  explicit planner_t(std::span<const instruction_t> instructions) : instructions_(instructions) {}

  block_plan_t build() && {
    block_t& block = plan_.block;
    const instruction_t& last = instructions_.back();
    block.address = instructions_.front().address;
    block.end_address = last.get_end_address();
    block.instruction_count = static_cast<uint16_t>(instructions_.size());
    block.slot_count = 1;
    block.branch_kind = get_branch_kind(last);
    block.ends_in_call = last.kind == instruction_kind_t::call;
    for (const instruction_t& instruction : instructions_) {
      plan_.access_counts.push_back(0);
      if (!is_hint(instruction.decoded)) {
        for (const ZydisDecodedOperand& operand : instruction.get_operands())
          add_operand(instruction, operand);
      }
      tracker_.execute(instruction);
    }
    block.reference_count = static_cast<uint16_t>(plan_.references.size());

    if (last.kind == instruction_kind_t::repeated_string) {
      plan_repeated_string();
    } else if (last.kind == instruction_kind_t::conditional_branch && !last.is_counter_branch() &&
               last.get_direct_target() == block.address) {
      plan_.is_spin_loop = is_stateless_loop(instructions_);
      plan_loop();
    }
    return std::move(plan_);
  }

 private:
  // A register's value is record[slot] + offset.
  struct location_t {
    uint16_t slot;
    int64_t offset;
  };

  uint16_t allocate_slots(size_t count) {
    plan_.block.slot_count += count;
    return plan_.block.slot_count - count;
  }

  uint16_t capture(capture_t::file_t file, int number) {
    using enum capture_t::file_t;
    const uint16_t slot = allocate_slots(file == zmm ? 8 : file == ymm ? 4 : 1);
    plan_.captures.push_back(
        {plan_.access_counts.size() - 1, file, static_cast<uint8_t>(number), slot});
    return slot;
  }

  uint16_t get_entry_slot(size_t number) {
    if (plan_.entry_slots[number] == 0) plan_.entry_slots[number] = allocate_slots(1);
    return plan_.entry_slots[number];
  }

  location_t locate(gpr_t number) {
    const auto [symbol, offset] = tracker_.get_value(number);
    if (symbol < register_count) return {get_entry_slot(symbol), offset};
    if (!captured_.contains(symbol))
      captured_[symbol] = {capture(capture_t::file_t::gpr, number), offset};
    return {captured_[symbol].slot, offset - captured_[symbol].offset};
  }

  void add_operand(const instruction_t& instruction, const ZydisDecodedOperand& operand) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY ||
        (operand.mem.type != ZYDIS_MEMOP_TYPE_MEM && operand.mem.type != ZYDIS_MEMOP_TYPE_VSIB))
      return;
    const gpr_t base = get_enclosing_gpr(operand.mem.base);
    const bool is_stack_operand =
        base == rsp && operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    reference_t reference{};
    reference.displacement = operand.mem.disp.value;
    reference.site = static_cast<uint32_t>(plan_.access_counts.size() - 1);
    reference.bytes = static_cast<uint16_t>(std::max(operand.size / 8, 1));
    reference.is_write = is_written(operand);
    reference.is_fs_relative = operand.mem.segment == ZYDIS_REGISTER_FS;
    reference.has_32_bit_address = instruction.decoded.address_width == 32 && !is_stack_operand;
    reference.kind = get_reference_kind(instruction, operand);
    reference.is_simple = reference.kind == reference_kind_t::plain && !reference.is_fs_relative &&
                          !reference.has_32_bit_address;

    if (operand.mem.base == ZYDIS_REGISTER_RIP)
      reference.displacement += static_cast<int64_t>(instruction.get_end_address());
    if (is_stack_operand && reference.is_write) reference.displacement -= reference.bytes;
    if (base != no_register) {
      const location_t location = locate(base);
      reference.base_slot = location.slot;
      reference.displacement += location.offset;
    }
    if (const gpr_t index = get_enclosing_gpr(operand.mem.index); index != no_register) {
      const location_t location = locate(index);
      reference.index_slot = location.slot;
      reference.scale = operand.mem.scale;
      reference.displacement += location.offset * operand.mem.scale;
    }
    if (reference.kind != reference_kind_t::plain)
      describe_elements(instruction, operand, reference);

    plan_.block.has_plain_store |= reference.is_write && base != rsp && base != rbp &&
                                   instruction.kind != instruction_kind_t::atomic;
    // The accesses of a gather or a repeated string instruction are counted when it is replayed.
    if (reference.kind != reference_kind_t::gathered &&
        instruction.kind != instruction_kind_t::repeated_string) {
      ++plan_.access_counts.back();
      ++plan_.block.access_count;
    }
    if (!merge(reference)) plan_.references.push_back(reference);
  }

  void describe_elements(const instruction_t& instruction, const ZydisDecodedOperand& operand,
                         reference_t& reference) {
    using enum capture_t::file_t;
    const ZydisDecodedInstruction& decoded = instruction.decoded;
    reference.has_vector_mask = decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX;
    if (reference.kind == reference_kind_t::gathered) {
      reference.vector_index_bytes = decoded.opcode % 2 == 0 ? 4 : 8;
      reference.vector_scale = operand.mem.scale;
      reference.element_count =
          static_cast<uint8_t>(decoded.avx.vector_length / 8 /
                               std::max<int>(reference.bytes, reference.vector_index_bytes));
      reference.vector_slot =
          capture(reference.has_vector_mask ? ymm : zmm, ZydisRegisterGetId(operand.mem.index));
    } else {
      reference.element_count = static_cast<uint8_t>(operand.element_count);
      reference.bytes = operand.element_size / 8;
    }
    reference.mask_slot =
        reference.has_vector_mask
            ? capture(ymm, ~decoded.raw.vex.vvvv & 15)
            : capture(reference.element_count > 16 ? wide_opmask : opmask, decoded.raw.evex.aaa);
  }

  // Extends a recent reference of the same direction that `added` overlaps or adjoins.
  bool merge(const reference_t& added) {
    for (reference_t& other :
         plan_.references | std::views::reverse | std::views::take(merge_window)) {
      if (!added.is_simple || !other.is_simple || other.is_write != added.is_write ||
          other.base_slot != added.base_slot || other.index_slot != added.index_slot ||
          other.scale != added.scale)
        continue;
      const int64_t begin = std::min(other.displacement, added.displacement);
      const int64_t bytes =
          std::max(other.displacement + other.bytes, added.displacement + added.bytes) - begin;
      if (bytes > std::min<int64_t>(max_merged_bytes, other.bytes + added.bytes)) continue;
      other.displacement = begin;
      other.bytes = static_cast<uint16_t>(bytes);
      return true;
    }
    return false;
  }

  void set_counter(block_kind_t kind, gpr_t counter, int64_t stride, int64_t max_stride) {
    block_t& block = plan_.block;
    plan_.counter = counter;
    block.kind = kind;
    block.counter_slot = get_entry_slot(counter);
    block.counter_stride = stride;
    block.chunk_iterations = static_cast<uint32_t>(std::max<int64_t>(chunk_bytes / max_stride, 1));
    allocate_slots(1);
  }

  void plan_repeated_string() {
    const int64_t bytes = plan_.references.front().bytes;
    for (reference_t& reference : plan_.references) reference.stride = bytes;
    set_counter(block_kind_t::repeated_string, plan_.entry_slots[rdi] != 0 ? rdi : rsi, bytes,
                bytes);
  }

  // Compresses the loop if every recorded register changes by a constant in each iteration.
  void plan_loop() {
    if (!plan_.captures.empty() || instructions_.front().kind == instruction_kind_t::atomic) return;
    std::array<int64_t, register_count + 1> slot_strides{};
    gpr_t counter = no_register;
    for (size_t number = 0; number < register_count; ++number) {
      const auto [symbol, stride] = tracker_.get_value(number);
      if (symbol == number && stride != 0) counter = static_cast<gpr_t>(number);
      if (plan_.entry_slots[number] == 0) continue;
      if (symbol != number) return;
      slot_strides[plan_.entry_slots[number]] = stride;
    }
    int64_t max_stride = 0;
    for (reference_t& reference : plan_.references) {
      if (reference.has_32_bit_address) return;
      reference.stride =
          slot_strides[reference.base_slot] + slot_strides[reference.index_slot] * reference.scale;
      max_stride = std::max(max_stride, std::abs(reference.stride));
    }
    // A loop whose addresses are all invariant may wait for another thread, so it must remain
    // preemptible.
    if (counter == no_register || (max_stride == 0 && !plan_.references.empty())) return;
    set_counter(block_kind_t::compressed_loop, counter, tracker_.get_value(counter).offset,
                std::max<int64_t>(max_stride, 1));
  }

  std::span<const instruction_t> instructions_;
  block_plan_t plan_;
  register_tracker_t tracker_;
  std::map<size_t, location_t> captured_;  // by symbol, with the offset that it had when captured
};

}  // namespace

block_plan_t plan_block(std::span<const instruction_t> instructions) {
  return planner_t(instructions).build();
}

}  // namespace layerprof::translator
