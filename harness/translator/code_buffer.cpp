#include "harness/translator/code_buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace layerprof::translator {
namespace {

// The record buffer ends at a multiple of 16 MiB, so byte 2 of the cursor is 0 exactly when the
// buffer is full. Translated code can test that without changing the flags.
constexpr size_t alignment = 16 << 20;
constexpr size_t data_offset = 8 * code_buffer_t::max_record_slots;
constexpr size_t code_offset = 1 << 20;
constexpr size_t code_bytes = 128 << 20;
constexpr size_t max_block_code_bytes = 1 << 20;
constexpr size_t mapping_bytes = 2 * alignment + code_offset + code_bytes;
static_assert(data_offset + sizeof(runtime_data_t) <= code_offset);

constexpr uint32_t indirect_miss_index = 0, fault_index = 1;

}  // namespace

code_buffer_t::code_buffer_t() : mapping_(map_memory(mapping_bytes)) {
  if (mapping_ == nullptr) return;
  uint8_t* boundary = mapping_ + 2 * alignment - to_word(mapping_) % alignment;
  code_ = boundary + code_offset;
  if (invoke(SYS_mprotect, code_, code_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return;
  records_ = reinterpret_cast<uint64_t*>(boundary) - record_buffer_slots;
  data_ = new (boundary + data_offset) runtime_data_t;
  clear();
}

code_buffer_t::~code_buffer_t() {
  if (mapping_ != nullptr) unmap_memory(mapping_, mapping_bytes);
}

bool code_buffer_t::is_nearly_full() const {
  return assembler_.position() > code_ + code_bytes - max_block_code_bytes;
}

void code_buffer_t::clear() {
  assembler_ = assembler_t(code_);
  fault_points_.clear();
  exits_ = {{exit_kind_t::indirect_miss, 0}, {exit_kind_t::fault, 0}};
  emit_enter();

  data_->indirect_table.fill(assembler_.position());
  assembler_.load(rcx, &data_->spills[0]);
  assembler_.load(rax, &data_->spills[1]);
  assembler_.store_constant_32(&data_->exit_index, indirect_miss_index);
  emit_leave();
}

void code_buffer_t::emit_xsave_mask() {
  assembler_.load_constant(rax, switched_xsave_components);
  assembler_.load_constant(rdx, 0);
}

// void enter(void* xsave_area)
void code_buffer_t::emit_enter() {
  enter_ = assembler_.position();
  // push rbx, rbp, r12 to r15 and rdi
  assembler_.emit({0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57, 0x57});
  assembler_.store(&data_->host_stack_pointer, rsp);
  emit_xsave_mask();
  assembler_.emit({0x48, 0x0f, 0xae, 0x2f});  // xrstor64 [rdi]
  assembler_.load(rax, &data_->flags);
  assembler_.emit({0x50, 0x9d});  // push rax; popfq
  for (size_t number = 0; number < register_count; ++number)
    assembler_.load(static_cast<gpr_t>(number), &data_->registers[number]);
  assembler_.emit({0xff, 0x25});  // jmp [entry_point]
  assembler_.emit_relative(static_cast<const void*>(&data_->entry_point));
}

// Returns from `enter`.
void code_buffer_t::emit_leave() {
  leave_ = assembler_.position();
  for (size_t number = 0; number < register_count; ++number)
    assembler_.store(&data_->registers[number], static_cast<gpr_t>(number));
  assembler_.load(rsp, &data_->host_stack_pointer);
  assembler_.emit({0x9c, 0x58, 0xfc});  // pushfq; pop rax; cld
  assembler_.store(&data_->flags, rax);
  // pop rdi, r15 to r12, rbp and rbx
  assembler_.emit({0x5f, 0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b});
  emit_xsave_mask();
  assembler_.emit({0x48, 0x0f, 0xae, 0x37});  // xsaveopt64 [rdi]
  assembler_.emit({0xc5, 0xf8, 0x77, 0xc3});  // vzeroupper; ret
}

exit_t code_buffer_t::run(const uint8_t* entry_point, cpu_state_t& state) {
  data_->registers = state.registers;
  data_->flags = state.flags;
  data_->entry_point = entry_point;
  reinterpret_cast<void (*)(void*)>(enter_)(state.xsave_area.data());
  state.registers = data_->registers;
  state.flags = data_->flags;

  exit_t exit = exits_[data_->exit_index];
  if (exit.kind == exit_kind_t::indirect_miss) exit.pc = data_->indirect_target;
  if (exit.kind == exit_kind_t::fault) {
    const fault_point_t& point = *find_fault_point(data_->fault_address);
    exit.pc = point.pc;
    if (point.spilled != no_register) state.registers[point.spilled] = data_->spills[0];
  }
  state.pc = exit.pc;
  return exit;
}

const fault_point_t* code_buffer_t::find_fault_point(uint64_t code_address) const {
  const auto* code = to_pointer<const uint8_t>(code_address);
  const auto point = std::ranges::lower_bound(fault_points_, code, {}, &fault_point_t::code);
  return point != fault_points_.end() && point->code == code ? &*point : nullptr;
}

uint64_t code_buffer_t::redirect_fault(uint64_t pc) {
  if (pc - to_word(code_) >= code_bytes || find_fault_point(pc) == nullptr) return pc;
  data_->fault_address = pc;
  data_->exit_index = fault_index;
  return to_word(leave_);
}

void code_buffer_t::emit_exit(const exit_t& exit) {
  assembler_.store_constant_32(&data_->exit_index, static_cast<uint32_t>(exits_.size()));
  assembler_.jump(leave_);
  exits_.push_back(exit);
}

// Each branch has its own copy of this code, so that the processor predicts them separately.
void code_buffer_t::emit_indirect_jump() {
  assembler_.store(&data_->indirect_target, rcx);
  assembler_.store(&data_->spills[1], rax);
  assembler_.emit({0x0f, 0xb7, 0xc9});  // movzx ecx, cx
  assembler_.load_address(rax, static_cast<const void*>(data_->indirect_table.data()));
  assembler_.emit({0xff, 0x24, 0xc8});  // jmp [rax + 8 * rcx]
}

void code_buffer_t::add_indirect_target(uint64_t pc, const uint8_t* entry_point) {
  const uint8_t*& chain = data_->indirect_table[pc % data_->indirect_table.size()];
  const uint8_t* stub = assembler_.position();
  assembler_.load(rcx, &data_->indirect_target);
  assembler_.load_constant(rax, -pc);
  assembler_.emit({0x48, 0x8d, 0x0c, 0x01});  // lea rcx, [rcx + rax]
  assembler_.emit({0xe3, 5});                 // jrcxz over the next jump
  assembler_.jump(chain);
  assembler_.load(rcx, &data_->spills[0]);
  assembler_.load(rax, &data_->spills[1]);
  assembler_.jump(entry_point);
  chain = stub;
}

}  // namespace layerprof::translator
