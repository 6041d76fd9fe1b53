// Compares translated with native execution on seeded random instruction sequences.

#include <Zydis/Zydis.h>
#include <gtest/gtest.h>
#include <immintrin.h>
#include <ucontext.h>

#include <algorithm>
#include <random>

#include "tests/cpp/translator/code_page.hpp"
#include "tests/cpp/translator/single_step.hpp"

namespace layerprof::translator {
namespace {

constexpr auto r13 = static_cast<gpr_t>(13);

// The generated function's data. It has its own stack, so the red zone is compared too.
struct machine_state_t {
  alignas(64) std::array<uint8_t, 4096> xsave_area;
  registers_t registers;
  uint64_t flags, loop_counter;
  alignas(64) std::array<uint8_t, 20 << 10> memory;  // rbp and r13 point to its middle
  std::array<uint8_t, 1024> stack;

  bool operator==(const machine_state_t&) const = default;
};

struct data_t {
  machine_state_t state;
  alignas(64) std::array<uint8_t, 4096> caller_xsave_area;
  registers_t caller_registers;
};
static_assert(sizeof(data_t) <= code_page_t::data_bytes);

// Whether the instruction's result depends on more than its operands, or it leaves the sandbox.
bool is_excluded(const ZydisDecodedInstruction& decoded) {
  constexpr std::array categories = {
      ZYDIS_CATEGORY_AMX_TILE, ZYDIS_CATEGORY_CALL,      ZYDIS_CATEGORY_CET,
      ZYDIS_CATEGORY_COND_BR,  ZYDIS_CATEGORY_INTERRUPT, ZYDIS_CATEGORY_IO,
      ZYDIS_CATEGORY_PKU,      ZYDIS_CATEGORY_RDPID,     ZYDIS_CATEGORY_RDPRU,
      ZYDIS_CATEGORY_RDRAND,   ZYDIS_CATEGORY_RDSEED,    ZYDIS_CATEGORY_RDWRFSGS,
      ZYDIS_CATEGORY_RET,      ZYDIS_CATEGORY_SEGOP,     ZYDIS_CATEGORY_SGX,
      ZYDIS_CATEGORY_SYSCALL,  ZYDIS_CATEGORY_SYSRET,    ZYDIS_CATEGORY_SYSTEM,
      ZYDIS_CATEGORY_UINTR,    ZYDIS_CATEGORY_UNCOND_BR, ZYDIS_CATEGORY_VTX,
      ZYDIS_CATEGORY_WAITPKG,  ZYDIS_CATEGORY_XSAVE,     ZYDIS_CATEGORY_XSAVEOPT};
  constexpr std::array mnemonics = {
      ZYDIS_MNEMONIC_BT,      ZYDIS_MNEMONIC_BTC,      ZYDIS_MNEMONIC_BTR,
      ZYDIS_MNEMONIC_BTS,     ZYDIS_MNEMONIC_CPUID,    ZYDIS_MNEMONIC_FNSAVE,
      ZYDIS_MNEMONIC_FNSTENV, ZYDIS_MNEMONIC_FXSAVE,   ZYDIS_MNEMONIC_FXSAVE64,
      ZYDIS_MNEMONIC_FLDCW,   ZYDIS_MNEMONIC_FLDENV,   ZYDIS_MNEMONIC_FRSTOR,
      ZYDIS_MNEMONIC_FXRSTOR, ZYDIS_MNEMONIC_FXRSTOR64};
  return std::ranges::contains(categories, decoded.meta.category) ||
         std::ranges::contains(mnemonics, decoded.mnemonic) ||
         (decoded.attributes & (ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_ADDRESSSIZE)) != 0;
}

bool is_sandboxed(const ZydisDecodedOperand& operand) {
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    return operand.mem.index == ZYDIS_REGISTER_NONE &&
           operand.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
           (operand.mem.base == ZYDIS_REGISTER_RIP ||
            ((operand.mem.base == ZYDIS_REGISTER_RBP || operand.mem.base == ZYDIS_REGISTER_R13) &&
             std::abs(operand.mem.disp.value) <= 8192));
  }
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return true;
  const ZydisRegister name =
      ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value);
  return name != ZYDIS_REGISTER_RSP && name != ZYDIS_REGISTER_RBP && name != ZYDIS_REGISTER_R13 &&
         ZydisRegisterGetClass(operand.reg.value) != ZYDIS_REGCLASS_SEGMENT;
}

class random_program_t {
 public:
  random_program_t(const code_page_t& page, uint64_t seed)
      : page_(page),
        data_(*reinterpret_cast<data_t*>(page.data())),
        out_(page.code()),
        random_(seed) {
    for (size_t number = 0; number < register_count; ++number)
      out_.store(&data_.caller_registers[number], static_cast<gpr_t>(number));
    emit_xsave(data_.caller_xsave_area, false);
    emit_xsave(data_.state.xsave_area, true);
    emit_loads(data_.state.registers);
    for (int count = 0; count < 60; ++count) emit_construct();
    for (size_t number = 0; number < register_count; ++number)
      out_.store(&data_.state.registers[number], static_cast<gpr_t>(number));
    out_.load(rsp, &data_.caller_registers[rsp]);
    out_.emit({0x9c, 0x58, 0xfc});              // pushfq; pop rax; cld
    out_.emit({0x25, 0xd5, 0x0c, 0x00, 0x00});  // and eax, the status flags and DF
    out_.store(&data_.state.flags, rax);
    emit_xsave(data_.state.xsave_area, false);
    emit_xsave(data_.caller_xsave_area, true);
    emit_loads(data_.caller_registers);
    out_.emit({0xc3});
    make_initial_state();
    remove_faulting_instructions();
  }

  void reset() { data_.state = initial_; }

  machine_state_t get_result() const {
    machine_state_t result = data_.state;
    std::fill_n(&result.xsave_area[6], 18, 0);   // the last x87 instruction and its address
    std::fill_n(&result.xsave_area[512], 8, 0);  // which components are known to be zero
    return result;
  }

 private:
  void emit_loads(const registers_t& registers) {
    for (size_t number = 0; number < register_count; ++number)
      out_.load(static_cast<gpr_t>(number), &registers[number]);
    if (&registers == &data_.state.registers) out_.emit({0x48, 0x39, 0xc8});  // cmp rax, rcx
  }

  void emit_xsave(const std::array<uint8_t, 4096>& area, bool is_restore) {
    out_.load_constant(rax, switched_xsave_components);
    out_.load_constant(rdx, 0);
    out_.emit({0x48, 0x0f, 0xae, is_restore ? 0x2d : 0x25});
    out_.emit_relative(area.data());
  }

  // Draws bytes until they are a valid instruction that stays in the sandbox.
  void emit_random_instruction() {
    const std::vector<std::vector<uint8_t>> starts = {{},
                                                      {0x48},
                                                      {0x4d},
                                                      {0x66},
                                                      {0xf0},
                                                      {0x0f},
                                                      {0x49, 0x0f},
                                                      {0x66, 0x0f},
                                                      {0xf3, 0x0f},
                                                      {0xf2, 0x0f},
                                                      {0x66, 0x0f, 0x38},
                                                      {0xd9},
                                                      {0xdc},
                                                      {0xc5},
                                                      {0xc4, 0xc2},
                                                      {0xc4, 0xe2},
                                                      {0xc4, 0x63},
                                                      {0x62, 0xf1},
                                                      {0x62, 0x41},
                                                      {0x62, 0xd2}};
    const std::vector<uint8_t>& start = starts[random_() % starts.size()];
    const bool needs_memory = random_() % 2 == 0;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
    for (;;) {
      auto bytes = std::bit_cast<std::array<uint8_t, 16>>(std::array{random_(), random_()});
      std::ranges::copy(start, bytes.begin());
      if (!start.empty() && start[0] == 0x62) bytes[2] |= 4;  // a fixed bit of the EVEX prefix
      const auto decode = [&] {
        return ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes.data(), 15, &decoded, operands.data()));
      };
      if (!decode()) continue;
      if (uint8_t& modrm = bytes[decoded.raw.modrm.offset]; decoded.raw.modrm.offset != 0) {
        modrm = needs_memory || (start == starts[4]) ? (modrm & 0x78) | 5 : modrm | 0xc0;
        if (!decode()) continue;
      }
      if (is_excluded(decoded) ||
          !std::ranges::all_of(std::span(operands).first(decoded.operand_count), is_sandboxed))
        continue;
      uint8_t* begin = out_.position();
      out_.emit_bytes(std::span(bytes).first(decoded.length));
      if (decoded.raw.modrm.offset != 0 && decoded.raw.modrm.mod == 0 &&
          decoded.raw.modrm.rm == 5) {
        assembler_t(begin + decoded.raw.disp.offset)
            .emit_relative(&data_.state.memory[random_() % 64 * 64],
                           decoded.length - decoded.raw.disp.offset - 4);
      }
      lengths_[to_word(begin)] = decoded.length;
      return;
    }
  }

  void emit_random_instructions() {
    for (uint64_t count = 1 + random_() % 5; count != 0; --count) emit_random_instruction();
  }

  void emit_skippable(std::initializer_list<int> opcode) {
    uint8_t* displacement = out_.emit_unresolved(opcode);
    emit_random_instructions();
    assembler_t::resolve(displacement, out_.position());
  }

  void emit_construct() {
    const uint8_t* start = out_.position();
    switch (random_() % 12) {
      case 0:  // any conditional branch
        return emit_skippable({0x0f, static_cast<int>(0x80 + random_() % 16)});
      case 1:  // loopne, loope, loop or jrcxz
        return emit_skippable({static_cast<int>(0xe0 + random_() % 4), 2, 0xeb, 5, 0xe9});
      case 2: {  // push rax; a call; ret 8
        out_.emit({0x50, 0xe8, 5, 0, 0, 0});
        uint8_t* displacement = out_.emit_unresolved({0xe9});
        emit_random_instructions();
        out_.emit({0xc2, 8, 0});
        return assembler_t::resolve(displacement, out_.position());
      }
      case 3:  // lea rcx, [rip + 2]; jmp rcx
        return out_.emit({0x48, 0x8d, 0x0d, 2, 0, 0, 0, 0xff, 0xe1});
      case 4:  // lea rax, [rip + 4]; push rax; call [rsp]; pop rdx; pop rdx
        return out_.emit({0x48, 0x8d, 0x05, 4, 0, 0, 0, 0x50, 0xff, 0x14, 0x24, 0x5a, 0x5a});
      case 5: {  // a counted loop, which is compressed unless it records registers in its body
        out_.load_constant(rax, 1 + random_() % 4);
        out_.store(&data_.state.loop_counter, rax);
        start = out_.position();
        emit_random_instructions();
        out_.emit({0x48, 0x83, 0xc5, 0x40, 0x48, 0xff, 0x0d});  // add rbp, 64; dec [loop_counter]
        out_.emit_relative(&data_.state.loop_counter);
        out_.emit({0x0f, 0x85});
        out_.emit_relative(start);
        return out_.load_address(rbp, &data_.state.memory[data_.state.memory.size() / 2]);
      }
      case 6:  // rep movsb, in the direction that the flags happen to have
        out_.load_address(rsi, &data_.state.memory[100]);
        out_.load_address(rdi, &data_.state.memory[1000]);
        out_.load_constant(rcx, random_() % 5);
        return out_.emit({0xf3, 0xa4});
      case 7:  // pause; then a store to the red zone
        return out_.emit(
            {0xf3, 0x90, 0x48, 0x89, 0x44, 0x24, static_cast<int>(0x80 + random_() % 8 * 8)});
      default:
        return emit_random_instructions();
    }
  }

  void make_initial_state() {
    const auto fill = [&](std::span<uint8_t> bytes) {
      for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random_());
    };
    for (uint64_t& value : initial_.registers) value = random_() >> random_() % 64;
    initial_.registers[rbp] = initial_.registers[r13] =
        to_word(&data_.state.memory[initial_.memory.size() / 2]);
    initial_.registers[rsp] = to_word(&data_.state.stack[512]);
    fill(initial_.memory);
    fill(initial_.stack);
    fill(std::span(initial_.xsave_area).subspan(160, 256));   // the xmm registers
    fill(std::span(initial_.xsave_area).subspan(576, 2112));  // the rest of ymm, zmm and k
    uint32_t components = 0;
    asm("xgetbv" : "=a"(components) : "c"(0) : "edx");
    assembler_t(&initial_.xsave_area[24]).emit_32(0x1f80);  // MXCSR
    assembler_t(&initial_.xsave_area[512]).emit_32(components & switched_xsave_components & ~1U);
  }

  // Some of the instructions fault with their operands, or do not exist on this processor.
  void remove_faulting_instructions() {
    static random_program_t* program;
    static bool has_faulted;
    static std::array<char, 64 << 10> stack_memory;
    program = this;
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    action.sa_sigaction = [](int, siginfo_t*, void* context) {
      const greg_t pc = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
      std::memset(to_pointer(pc), 0x90, program->lengths_.at(pc));
      has_faulted = true;
    };
    const stack_t stack{stack_memory.data(), 0, stack_memory.size()};
    stack_t previous_stack{};
    sigaltstack(&stack, &previous_stack);
    std::map<int, struct sigaction> previous_actions;
    for (const int signal : {SIGSEGV, SIGILL, SIGFPE, SIGBUS})
      sigaction(signal, &action, &previous_actions[signal]);
    for (has_faulted = true; std::exchange(has_faulted, false);) {
      reset();
      page_.call();
    }
    for (const auto& [signal, previous] : previous_actions) sigaction(signal, &previous, nullptr);
    sigaltstack(&previous_stack, nullptr);
  }

  const code_page_t& page_;
  data_t& data_;
  assembler_t out_;
  std::mt19937_64 random_;
  std::map<uint64_t, size_t> lengths_;  // of the random instructions, by address
  machine_state_t initial_{};
};

// GTEST_RANDOM_SEED selects further programs.
TEST(random_code, results_equal_native_ones_and_counts_equal_single_stepping) {
  constexpr uint64_t program_count = 32;
  const uint64_t first_seed = program_count * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first_seed; seed < first_seed + program_count; ++seed) {
    SCOPED_TRACE(seed);
    const code_page_t page(seed % 2 == 0);
    random_program_t program(page, seed);
    const machine_state_t expected = program.get_result();
    if (seed % 4 < 2) page.protect(PROT_READ | PROT_EXEC);

    program.reset();
    const report_t& report = run_translated([&] { page.call(); });
    ASSERT_EQ(report.failure, failure_t::none) << report.failure_detail - to_word(page.code());
    ASSERT_EQ(program.get_result().registers, expected.registers);
    ASSERT_TRUE(program.get_result() == expected);

    if (seed % 5 != 0) continue;
    program.reset();
    std::map stepped = count_by_single_stepping([&] { page.call(); });
    if (stepped.empty()) continue;
    std::erase_if(stepped, [&](const auto& entry) { return !page.contains(entry.first); });
    ASSERT_EQ(page.get_execution_counts(report), stepped);
  }
}

}  // namespace
}  // namespace layerprof::translator
