#pragma once

#include <span>
#include <utility>
#include <vector>

#include "harness/translator/block.hpp"
#include "harness/translator/registers.hpp"

namespace layerprof::translator {

// Tells one thread's spinning from its work. A spin point is a `pause`, a sched_yield, an iteration
// of a loop that changes no state, or an atomic instruction that is retried with the same
// registers. The code between two spin points is spinning if it is short and stores only to the
// stack.
class spin_detector_t {
 public:
  // Takes the records of the blocks that the thread has just executed.
  void observe(std::span<const uint64_t> records, const block_t* blocks) {
    for (size_t slot = 0; is_candidate_ && slot < records.size();) {
      const block_t& block = blocks[records[slot]];
      blocks_.push_back(static_cast<uint32_t>(records[slot]));
      instruction_count_ += block.instruction_count;
      is_candidate_ = !block.has_plain_store && block.kind == block_kind_t::straight &&
                      instruction_count_ <= max_instructions;
      slot += block.slot_count;
    }
  }

  // Calls count_as_spinning(block_index) for each block since the last spin point, if they qualify.
  template <class Visit>
  void reach_spin_point(Visit count_as_spinning) {
    if (is_candidate_) {
      for (const uint32_t block_index : blocks_) count_as_spinning(block_index);
    }
    blocks_.clear();
    instruction_count_ = 0;
    is_candidate_ = true;
  }

  // For a thread that is about to execute an atomic instruction: whether that is a spin point.
  bool is_retry(const cpu_state_t& cpu) {
    const bool is_same = cpu.pc == atomic_pc_ && cpu.registers == atomic_registers_;
    atomic_pc_ = cpu.pc;
    atomic_registers_ = cpu.registers;
    return is_same;
  }

  // The blocks that have been observed count as work.
  void reset() { is_candidate_ = false; }

 private:
  static constexpr size_t max_instructions = 256;

  bool is_candidate_ = false;
  std::vector<uint32_t> blocks_;
  size_t instruction_count_ = 0;
  uint64_t atomic_pc_ = 0;
  registers_t atomic_registers_{};
};

}  // namespace layerprof::translator
