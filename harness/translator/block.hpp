#pragma once

// Each execution of a translated block appends one record of 64-bit slots to a buffer. Slot 0 is
// the block's index. The other slots are the register values from which its addresses follow. The
// types here describe how to read a record.

#include "harness/translator/system.hpp"

namespace layerprof::translator {

enum class reference_kind_t : uint8_t {
  plain,
  masked,      // the elements from the first to the last that the mask selects
  compressed,  // as many elements as the mask selects
  gathered,    // a gather or a scatter; the slots from `vector_slot` hold the indices
};

// One memory operand, or several adjacent ones. Its address is
//   displacement + record[base_slot] + record[index_slot] * scale.
// Without a base, base_slot is 0 and the displacement compensates for the block's index.
struct reference_t {
  int64_t displacement;
  int64_t stride;  // per iteration of a compressed loop
  uint32_t site;
  uint16_t base_slot, index_slot;
  uint16_t bytes;  // of one element, unless the kind is plain
  uint8_t scale;
  bool is_write;
  bool is_simple;  // a plain reference with neither of the next two properties
  bool is_fs_relative, has_32_bit_address;
  reference_kind_t kind;

  // Unless the kind is plain:
  uint16_t mask_slot, vector_slot;
  uint8_t element_count, vector_index_bytes, vector_scale;
  bool has_vector_mask;  // the elements' sign bits, instead of an opmask
};

enum class block_kind_t : uint8_t {
  straight,
  // A loop of one block whose addresses are all affine. It runs at native speed and writes one
  // record, whose last slot is the final value of the counter.
  compressed_loop,
  repeated_string,  // recorded in the same way, with a pointer as the counter
};

// The last instruction, if it is a branch. Returns count as direct, since processors predict them
// from a stack.
enum class branch_kind_t : uint8_t { none, direct, conditional, indirect };

inline constexpr size_t max_block_instructions = 128;
inline constexpr size_t max_block_references = 6 * max_block_instructions;

// A buffer's records hold fewer than 2^21 instructions, accesses or branches.
inline constexpr int packed_count_bits = 21;

struct block_t {
  uint64_t address, end_address;
  const reference_t* references;
  uint64_t execution_count,
      spin_count;  // not yet added to the sites; the first includes the second
  // The instructions, accesses and branches of one execution, from the low bits up. It is 0 unless
  // the block is straight, has only simple references and takes no part in charging callers.
  uint64_t packed_counts;
  uint32_t last_site;
  uint32_t first_instruction;  // index of its first block_instruction_t
  uint16_t reference_count, instruction_count, access_count, slot_count;
  block_kind_t kind;
  branch_kind_t branch_kind;
  bool ends_in_call;     // which later blocks may charge
  bool charges_caller;   // see options_t::charges_callers
  bool has_plain_store;  // one that is neither atomic nor to the stack

  // Unless the kind is straight:
  uint16_t counter_slot;
  uint32_t chunk_iterations;  // the iterations that are replayed as one range for each reference
  int64_t counter_stride;
};

struct block_instruction_t {
  uint32_t site;
  uint32_t access_count;
};

}  // namespace layerprof::translator
