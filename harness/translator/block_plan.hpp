#pragma once

#include <vector>

#include "harness/translator/block.hpp"
#include "harness/translator/instruction.hpp"

namespace layerprof::translator {

// A register whose value a block stores in its record.
struct capture_t {
  enum class file_t : uint8_t { gpr, ymm, zmm, opmask, wide_opmask };

  size_t instruction;  // index of the instruction before which it is stored
  file_t file;
  uint8_t number;
  uint16_t slot;
};

// The result of analysing a block: which registers to record, and how to derive every address from
// them. Each reference's `site` is the index of its instruction, and the block's index is taken
// as 0.
struct block_plan_t {
  block_t block{};
  std::vector<reference_t> references;
  std::vector<uint32_t> access_counts;                 // by instruction
  std::array<uint16_t, register_count> entry_slots{};  // by register; 0 if it is not recorded
  std::vector<capture_t> captures;                     // in order of their instructions
  gpr_t counter = no_register;                         // unless the block's kind is straight
  // A loop that repeats the same state until another thread changes the memory that it reads.
  bool is_spin_loop = false;
};

block_plan_t plan_block(std::span<const instruction_t> instructions);

}  // namespace layerprof::translator
