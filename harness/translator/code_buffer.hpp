#pragma once

#include <vector>

#include "harness/translator/assembler.hpp"

namespace layerprof::translator {

// Why translated code returned to the host.
enum class exit_kind_t : uint8_t {
  none,
  indirect_miss,  // the target of an indirect branch is not in the lookup table
  unlinked,       // the target of a direct branch was not yet translated
  stale_code,     // the guest has rewritten the block
  buffer_full,
  atomic,  // before the instruction
  spin,    // after a `pause`, or after an iteration of a spin loop
  system_call,
  pop_flags,
  unsupported_instruction,
  fault,
};

struct exit_t {
  exit_kind_t kind;
  uint64_t pc;
  uint8_t* link = nullptr;  // for `unlinked`, the displacement of the branch
};

// A translated instruction that can fault, and the guest state that it corresponds to.
struct fault_point_t {
  const uint8_t* code;
  uint64_t pc;
  gpr_t spilled;  // this register's guest value is in runtime_data_t::spills[0]
};

// The variables that translated code uses. It never touches the guest's stack, which preserves the
// red zone. One copy suffices, because only one guest thread executes at a time.
struct runtime_data_t {
  registers_t registers;
  uint64_t flags;
  std::array<uint64_t, 3> spills;
  uint64_t* record_cursor;
  uint64_t indirect_target;
  uint64_t may_run_atomic;     // if 0, the next atomic instruction exits first
  uint64_t is_only_runnable;   // the value of may_run_atomic after an atomic instruction
  const uint8_t* entry_point;  // where `enter` continues
  uint64_t host_stack_pointer;
  uint64_t fault_address;
  uint32_t exit_index;
  // By the low 16 bits of a target: a chain of stubs that compare the whole target.
  std::array<const uint8_t*, 65536> indirect_table;
};

// The executable memory, with the record buffer, the variables and the routines that switch
// between host and guest.
class code_buffer_t {
 public:
  static constexpr size_t record_buffer_slots = 2048;
  static constexpr size_t max_record_slots = 2048;  // a record may end this far past the buffer

  code_buffer_t();
  code_buffer_t(const code_buffer_t&) = delete;
  code_buffer_t& operator=(const code_buffer_t&) = delete;
  ~code_buffer_t();

  // False if the system refused the memory.
  bool is_valid() const { return data_ != nullptr; }
  bool is_nearly_full() const;
  // Discards all translated code.
  void clear();

  // Runs translated code from `entry_point` with `state`, and updates `state`.
  exit_t run(const uint8_t* entry_point, cpu_state_t& state);

  void clear_records() { data_->record_cursor = records_; }
  std::span<const uint64_t> get_records() const { return {records_, data_->record_cursor}; }

  // For the signal handler of a fault at `pc`. If that is in translated code, returns the address
  // of a routine that makes `run` return. Otherwise returns `pc`.
  uint64_t redirect_fault(uint64_t pc);

  assembler_t& assembler() { return assembler_; }
  runtime_data_t& data() { return *data_; }
  void emit_exit(const exit_t& exit);
  // Declares that the next instruction can fault.
  void add_fault_point(uint64_t pc, gpr_t spilled = no_register) {
    fault_points_.push_back({assembler_.position(), pc, spilled});
  }
  // Jumps to the guest address in rcx. The guest's rcx must be in spills[0].
  void emit_indirect_jump();
  // Makes indirect jumps to `pc` continue at `entry_point`.
  void add_indirect_target(uint64_t pc, const uint8_t* entry_point);

 private:
  void emit_enter();
  void emit_leave();
  void emit_xsave_mask();
  const fault_point_t* find_fault_point(uint64_t code_address) const;

  uint8_t* mapping_;
  uint8_t* code_ = nullptr;
  uint64_t* records_ = nullptr;
  runtime_data_t* data_ = nullptr;
  assembler_t assembler_{nullptr};
  uint8_t *enter_ = nullptr, *leave_ = nullptr;
  std::vector<exit_t> exits_;
  std::vector<fault_point_t> fault_points_;  // in order of address
};

}  // namespace layerprof::translator
