// libdw parses the call frame information. Its own unwinder is not used, because that parses each
// module again for every process and each rule again for every sample.

#include "harness/sampler/unwinder.hpp"

#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace layerprof::sampler {
namespace {

constexpr size_t max_frame_count = 512;

using expression_t = std::vector<Dwarf_Op>;
using value_t = std::optional<address_t>;

// How to recover the caller's registers at one address.
struct frame_rules_t {
  expression_t frame_address;
  std::vector<std::pair<int, expression_t>> saved_registers;  // the others are unchanged
  int return_register = 0;
  bool is_outermost = false;
  bool is_signal_frame = false;
};

// glibc has all its rules in .eh_frame. Only the entry points and the system call of `clone` lack
// one.
bool is_glibc(const elf_module_t& module) {
  return module.path().contains("/libc.so") || module.path().contains("/ld-linux");
}

Dwarf_Frame* find_frame(const code_address_t& code) {
  if (code.module->handle() == nullptr) return nullptr;
  for (const auto load_table : {dwfl_module_eh_cfi, dwfl_module_dwarf_cfi}) {
    // Decompressing its debug file would take a CPU from the program for 0.1 s.
    if (load_table == dwfl_module_dwarf_cfi && is_glibc(*code.module)) break;
    Dwarf_Addr bias = 0;
    Dwarf_CFI* table = load_table(code.module->handle(), &bias);
    Dwarf_Frame* frame = nullptr;
    if (table != nullptr && dwarf_cfi_addrframe(table, code.address - bias, &frame) == 0) {
      return frame;
    }
  }
  return nullptr;
}

std::optional<frame_rules_t> parse_rules(const code_address_t& code) {
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(find_frame(code), std::free);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (!frame || dwarf_frame_cfa(frame.get(), &operations, &count) != 0) return std::nullopt;
  frame_rules_t rules;
  rules.frame_address.assign(operations, operations + count);
  rules.return_register = dwarf_frame_info(frame.get(), nullptr, nullptr, &rules.is_signal_frame);
  if (rules.return_register < 0 || rules.return_register >= register_count) return std::nullopt;
  for (int number = 0; number < register_count; ++number) {
    std::array<Dwarf_Op, 3> storage{};
    if (dwarf_frame_register(frame.get(), number, storage.data(), &operations, &count) != 0)
      continue;
    if (count > 0) {
      rules.saved_registers.emplace_back(number, expression_t(operations, operations + count));
    } else if (number == rules.return_register) {
      rules.is_outermost = operations != nullptr;  // "undefined", as opposed to "same value"
    }
  }
  return rules;
}

const std::optional<frame_rules_t>& get_rules(const code_address_t& code) {
  static std::map<code_address_t, std::optional<frame_rules_t>> cache;
  const auto entry = cache.find(code);
  return (entry != cache.end() ? entry : cache.emplace(code, parse_rules(code)).first)->second;
}

struct frame_state_t {
  registers_t registers;
  address_t stack_begin;
  std::span<const std::byte> stack;

  value_t read_word(address_t address) const {
    const address_t offset = address - stack_begin;
    if (offset >= stack.size() || stack.size() - offset < sizeof(address_t)) return std::nullopt;
    address_t word = 0;
    std::memcpy(&word, &stack[offset], sizeof(word));
    return word;
  }

  // Evaluates the operations that compilers, linkers and glibc use in call frame information.
  value_t evaluate(std::span<const Dwarf_Op> expression, value_t frame_address) const {
    std::array<address_t, 8> operands{};
    size_t depth = 0;
    for (const auto& [atom, number, number2, offset] : expression) {
      const auto add_register = [&](Dwarf_Word index, Dwarf_Word addend) -> value_t {
        const value_t value = index < register_count ? registers[index] : std::nullopt;
        return value.transform([&](address_t base) { return base + addend; });
      };
      const auto pop = [&] { return depth > 0 ? operands[--depth] : 0; };
      value_t result;
      if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        result = add_register(atom - DW_OP_breg0, number);
      } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        result = atom - DW_OP_lit0;
      } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        result = add_register(number, atom == DW_OP_bregx ? number2 : 0);
      } else if (atom == DW_OP_call_frame_cfa) {
        result = frame_address;
      } else if (atom == DW_OP_deref) {
        result = read_word(pop());
      } else if (atom == DW_OP_plus_uconst || atom == DW_OP_stack_value) {
        result = pop() + (atom == DW_OP_plus_uconst ? number : 0);
      } else {
        const address_t right = pop(), left = pop();
        if (atom == DW_OP_plus) result = left + right;
        if (atom == DW_OP_and) result = left & right;
        if (atom == DW_OP_ge) result = left >= right;
        if (atom == DW_OP_shl) result = left << (right % 64);
      }
      if (!result || depth == operands.size()) return std::nullopt;
      operands[depth++] = *result;
    }
    return depth > 0 ? value_t(operands[depth - 1]) : std::nullopt;
  }

  value_t recover_register(const expression_t& rule, address_t frame_address) const {
    const value_t result = evaluate(rule, frame_address);
    const bool is_value = rule.back().atom == DW_OP_stack_value || rule.back().atom == DW_OP_regx;
    return !result || is_value ? result : read_word(*result);
  }
};

// /proc gives only the stack pointer and the program counter of a blocked thread, and unoptimized
// code needs the frame pointer too. Returns its distance from the stack pointer, if the function
// has the standard x86-64 prologue.
value_t measure_frame_size(const code_address_t& code) {
  const elf_module_t::symbol_t* function = code.module->find_symbol(code.address);
  auto bytes = function != nullptr ? code.module->read_code(function->begin)
                                   : std::span<const unsigned char>();
  if (bytes.size() < 64) return std::nullopt;
  const auto skip = [&](std::initializer_list<unsigned char> opcode) {
    const bool matches = std::ranges::starts_with(bytes, opcode);
    if (matches) bytes = bytes.subspan(opcode.size());
    return matches;
  };
  skip({0xf3, 0x0f, 0x1e, 0xfa});                            // endbr64
  if (!skip({0x55, 0x48, 0x89, 0xe5})) return std::nullopt;  // push rbp; mov rbp, rsp
  address_t size = 0;
  for (const unsigned char push : {0x57, 0x56, 0x55, 0x54}) {
    if (skip({0x41, push})) size += 8;  // r15 to r12
  }
  if (skip({0x53})) size += 8;  // rbx
  std::uint32_t local_bytes = 0;
  if (skip({0x48, 0x83, 0xec})) {  // sub rsp, imm8
    local_bytes = bytes[0];
  } else if (skip({0x48, 0x81, 0xec})) {  // sub rsp, imm32
    std::memcpy(&local_bytes, bytes.data(), sizeof(local_bytes));
  } else if (skip({0x48, 0x83, 0xc4, 0x80})) {  // add rsp, -128
    local_bytes = 128;
  }
  return size + local_bytes;
}

}  // namespace

call_stack_t unwind_stack(const address_space_t& space, registers_t registers,
                          std::span<const std::byte> stack) {
  call_stack_t result;
  frame_state_t state{registers, registers[stack_pointer].value_or(0), stack};
  value_t address = registers[program_counter];
  while (address && result.frames.size() < max_frame_count) {
    const std::optional<code_address_t> code = space.resolve(*address);
    if (!code) break;
    result.frames.push_back(*code);
    const std::optional<frame_rules_t>& rules = get_rules(*code);
    result.is_complete = rules && rules->is_outermost;
    if (!rules && result.frames.size() == 1 && is_glibc(*code->module)) {
      // `clone` has no frame of its own, so the parent's return address is on top of its stack.
      const address_t top = state.stack_begin;
      address = state.read_word(top).transform([](address_t next) { return next - 1; });
      state.registers[stack_pointer] = top + sizeof(address_t);
      continue;
    }
    if (!rules || rules->is_outermost) break;

    value_t frame_address = state.evaluate(rules->frame_address, std::nullopt);
    if (!frame_address && !state.registers[frame_pointer]) {
      state.registers[frame_pointer] = measure_frame_size(*code).transform(
          [&](address_t size) { return state.registers[stack_pointer].value_or(0) + size; });
      frame_address = state.evaluate(rules->frame_address, std::nullopt);
    }
    if (!frame_address) break;
    registers_t caller = state.registers;
    caller[stack_pointer] = frame_address;
    for (const auto& [number, rule] : rules->saved_registers) {
      const value_t value = state.recover_register(rule, *frame_address);
      // In an epilogue a rule may still name a slot below the stack pointer, which was just popped.
      if (value || number == rules->return_register) caller[number] = value;
    }
    state.registers = caller;
    // A return address is after its call, but a signal interrupts before its instruction.
    address = caller[rules->return_register].transform(
        [&](address_t next) { return rules->is_signal_frame ? next : next - 1; });
  }
  return result;
}

}  // namespace layerprof::sampler
