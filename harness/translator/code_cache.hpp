#pragma once

#include <set>

#include "harness/translator/block_plan.hpp"
#include "harness/translator/code_buffer.hpp"
#include "harness/translator/code_regions.hpp"

namespace layerprof::translator {

// Translates a guest's code on demand, links the translations, and runs them.
class code_cache_t {
 public:
  code_cache_t(profile_t& profile, bool charges_callers);

  code_buffer_t& buffer() { return buffer_; }
  block_t* blocks() { return blocks_.data(); }

  // Executes the guest from state.pc until an exit that the scheduler must handle. The records of
  // the executed blocks are then in the buffer.
  exit_kind_t execute(cpu_state_t& state, bool may_run_atomic, bool is_only_runnable);

  // Notes that the mapping of a range has changed.
  void invalidate(uint64_t begin, uint64_t end);

  // If true, `flush` must be called before the next `execute`.
  bool needs_flush() const;
  // Discards all translations. No record may refer to them any more.
  void flush();

  // Adds the blocks' execution counts to the profile's sites, and resets them.
  void update_sites();

 private:
  uint8_t* find_or_translate(uint64_t pc);
  uint8_t* translate(uint64_t pc);
  // Decodes the block at `pc` from `code`. It is empty if the first instruction is unsupported.
  std::span<const instruction_t> decode_block(uint64_t pc, std::span<const uint8_t> code,
                                              bool is_mutable);
  void add_block(const block_plan_t& plan, std::span<const instruction_t> instructions,
                 const code_region_t& region);
  uint8_t* emit_failure(exit_kind_t kind, uint64_t pc);

  profile_t& profile_;
  bool charges_callers_;
  code_buffer_t buffer_;
  code_regions_t regions_;
  std::unordered_map<uint64_t, uint8_t*> entry_points_;  // by guest address
  std::set<uint64_t> translated_pages_;
  bool has_invalid_code_ = false;
  size_t replaced_block_count_ = 0;
  // These two never grow beyond their initial capacity, so pointers into them stay valid.
  std::vector<block_t> blocks_;
  std::vector<reference_t> references_;
  std::vector<block_instruction_t> block_instructions_;
  std::vector<instruction_t> decoded_;
};

}  // namespace layerprof::translator
