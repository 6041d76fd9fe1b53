#include "harness/translator/code_cache.hpp"

#include <algorithm>

#include "harness/translator/block_emitter.hpp"

namespace layerprof::translator {
namespace {

constexpr size_t max_instruction_bytes = ZYDIS_MAX_INSTRUCTION_LENGTH;
constexpr size_t max_blocks = 1 << 19, max_references = 1 << 20;
// A replaced block jumps to its replacement. A flush bounds the length of such chains.
constexpr size_t max_replaced_blocks = 1024;
// An instruction records at most a base, a vector of indices and a mask.
static_assert(10 * max_block_instructions + register_count + 2 <= code_buffer_t::max_record_slots);

}  // namespace

code_cache_t::code_cache_t(profile_t& profile, bool charges_callers)
    : profile_(profile),
      charges_callers_(charges_callers),
      regions_(profile),
      decoded_(max_block_instructions) {
  blocks_.reserve(max_blocks);
  references_.reserve(max_references);
}

exit_kind_t code_cache_t::execute(cpu_state_t& state, bool may_run_atomic, bool is_only_runnable) {
  buffer_.clear_records();
  buffer_.data().may_run_atomic = may_run_atomic || is_only_runnable ? 1 : 0;
  buffer_.data().is_only_runnable = is_only_runnable ? 1 : 0;
  for (uint8_t* entry_point = find_or_translate(state.pc); !needs_flush();) {
    const exit_t exit = buffer_.run(entry_point, state);
    if (exit.kind == exit_kind_t::unlinked) {
      entry_point = find_or_translate(exit.pc);
      assembler_t::resolve(exit.link, entry_point);
    } else if (exit.kind == exit_kind_t::indirect_miss) {
      entry_point = find_or_translate(exit.pc);
      buffer_.add_indirect_target(exit.pc, entry_point);
    } else if (exit.kind == exit_kind_t::stale_code) {
      entry_point = translate(exit.pc);
      assembler_t(std::exchange(entry_points_[exit.pc], entry_point)).jump(entry_point);
      ++replaced_block_count_;
    } else {
      return exit.kind;
    }
  }
  return exit_kind_t::none;
}

uint8_t* code_cache_t::find_or_translate(uint64_t pc) {
  const auto [entry, is_new] = entry_points_.try_emplace(pc);
  if (is_new) entry->second = translate(pc);
  return entry->second;
}

uint8_t* code_cache_t::emit_failure(exit_kind_t kind, uint64_t pc) {
  uint8_t* entry_point = buffer_.assembler().position();
  buffer_.emit_exit({kind, pc});
  return entry_point;
}

uint8_t* code_cache_t::translate(uint64_t pc) {
  std::optional<code_region_t> region = regions_.find(pc);
  if (!region) return emit_failure(exit_kind_t::fault, pc);
  if (region->end - pc < max_instruction_bytes) {  // the instruction may continue in the next one
    if (const std::optional<code_region_t> next = regions_.find(region->end)) {
      region->end = pc + max_instruction_bytes;
      region->is_mutable |= next->is_mutable;
    }
  }
  std::array<uint8_t, max_block_instructions * max_instruction_bytes> code;
  const size_t code_bytes =
      copy_checked(code.data(), to_pointer(pc), std::min<size_t>(code.size(), region->end - pc));
  const std::span instructions = decode_block(pc, {code.data(), code_bytes}, region->is_mutable);
  if (instructions.empty()) return emit_failure(exit_kind_t::unsupported_instruction, pc);

  const block_plan_t plan = plan_block(instructions);
  uint8_t* entry_point = emit_block(buffer_, instructions, plan,
                                    static_cast<uint32_t>(blocks_.size()), region->is_mutable);
  add_block(plan, instructions, *region);
  translated_pages_.insert({pc / page_bytes, (plan.block.end_address - 1) / page_bytes});
  return entry_point;
}

std::span<const instruction_t> code_cache_t::decode_block(uint64_t pc,
                                                          std::span<const uint8_t> code,
                                                          bool is_mutable) {
  using enum instruction_kind_t;
  size_t count = 0;
  for (size_t offset = 0; count < decoded_.size();) {
    instruction_t& instruction = decoded_[count];
    if (!instruction.decode(pc + offset, code.subspan(offset)) || instruction.kind == unsupported)
      break;
    if (count != 0 && (instruction.kind == atomic || instruction.kind == repeated_string)) break;
    ++count;
    offset += instruction.bytes.size();
    if (instruction.kind != plain && instruction.kind != atomic) break;
    if (is_mutable && instruction.writes_memory()) break;  // it may rewrite the next instruction
  }
  return {decoded_.data(), count};
}

void code_cache_t::add_block(const block_plan_t& plan, std::span<const instruction_t> instructions,
                             const code_region_t& region) {
  const auto index = static_cast<int64_t>(blocks_.size());
  block_t& block = blocks_.emplace_back(plan.block);
  block.first_instruction = static_cast<uint32_t>(block_instructions_.size());
  for (size_t position = 0; position < instructions.size(); ++position) {
    block.last_site =
        profile_.intern_site(region.module, instructions[position].address - region.load_bias);
    block_instructions_.push_back({block.last_site, plan.access_counts[position]});
  }
  block.charges_caller = charges_callers_ && region.is_system_library;
  block.ends_in_call &= charges_callers_ && !block.charges_caller;
  if (block.kind == block_kind_t::straight && !block.charges_caller && !block.ends_in_call &&
      std::ranges::all_of(plan.references, &reference_t::is_simple)) {
    block.packed_counts =
        block.instruction_count | uint64_t{block.access_count} << packed_count_bits |
        uint64_t{block.branch_kind != branch_kind_t::none} << 2 * packed_count_bits;
  }
  block.references = references_.data() + references_.size();
  for (reference_t reference : plan.references) {
    reference.site = block_instructions_[block.first_instruction + reference.site].site;
    if (reference.base_slot == 0) reference.displacement -= index;
    references_.push_back(reference);
  }
}

void code_cache_t::invalidate(uint64_t begin, uint64_t end) {
  if (begin >= end) return;
  regions_.invalidate(begin, end);
  const auto page = translated_pages_.lower_bound(begin / page_bytes);
  has_invalid_code_ |= page != translated_pages_.end() && *page * page_bytes < end;
}

bool code_cache_t::needs_flush() const {
  return has_invalid_code_ || buffer_.is_nearly_full() || blocks_.size() + 2 > max_blocks ||
         references_.size() + max_block_references > max_references ||
         replaced_block_count_ > max_replaced_blocks;
}

void code_cache_t::flush() {
  update_sites();
  buffer_.clear();
  entry_points_.clear();
  translated_pages_.clear();
  blocks_.clear();
  references_.clear();
  block_instructions_.clear();
  has_invalid_code_ = false;
  replaced_block_count_ = 0;
}

void code_cache_t::update_sites() {
  for (block_t& block : blocks_) {
    const uint64_t executions = std::exchange(block.execution_count, 0);
    const uint64_t spins = std::exchange(block.spin_count, 0);
    if (executions == 0) continue;
    for (const block_instruction_t& instruction :
         std::span(block_instructions_).subspan(block.first_instruction, block.instruction_count)) {
      counts_t& counts = profile_.get_site_counts(instruction.site);
      counts.instructions += executions - spins;
      counts.spin_instructions += spins;
      counts.accesses += executions * instruction.access_count;
    }
    if (block.branch_kind != branch_kind_t::none)
      profile_.get_site_counts(block.last_site).branches += executions;
  }
}

}  // namespace layerprof::translator
