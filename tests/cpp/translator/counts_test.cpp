// The counts of code whose accesses and branches are known.

#include <gtest/gtest.h>
#include <immintrin.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <ranges>
#include <thread>

#include "tests/cpp/translator/single_step.hpp"
#include "tests/cpp/translator/translated_call.hpp"

namespace layerprof::translator {
namespace {

using std::uint64_t;

constexpr size_t line_count = 16384;  // 1 MiB
constexpr double overhead = 40;       // misses of the code around a call
alignas(4096) std::array<std::array<int, 16>, line_count> lines, other_lines;

double count(const report_t& report, uint64_t counts_t::* field) {
  EXPECT_EQ(report.failure, failure_t::none);
  EXPECT_EQ(sum_sites(report, field), sum_threads(report, field));
  return static_cast<double>(sum_threads(report, field));
}

[[gnu::noinline]] void read_elements(const void* first, ptrdiff_t stride, size_t element_count) {
  asm volatile("1: mov (%0), %%eax; add %2, %0; dec %1; jnz 1b"
               : "+r"(first), "+r"(element_count)
               : "r"(stride)
               : "eax", "cc");
}

// The stride is an immediate, so this loop is compressed.
template <int Stride>
[[gnu::noinline]] void read_elements(const void* first, size_t element_count) {
  asm volatile("1: mov (%0), %%eax; add %2, %0; dec %1; jnz 1b"
               : "+r"(first), "+r"(element_count)
               : "i"(Stride)
               : "eax", "cc");
}

template <int Stride>
void expect_same_counts_when_compressed() {
  const void* first = &lines[Stride < 0 ? line_count - 1 : 0];
  const size_t element_count = (sizeof lines - 64) / std::abs(Stride);
  const counts_t expected =
      run_translated([&] { read_elements(first, Stride, element_count); }).threads[0];
  const counts_t actual =
      run_translated([&] { read_elements<Stride>(first, element_count); }).threads[0];
  EXPECT_NEAR(expected.l1_misses, std::min(element_count, line_count), overhead) << Stride;
  for (const auto field : {&counts_t::instructions, &counts_t::accesses, &counts_t::branches,
                           &counts_t::l1_misses, &counts_t::l2_misses, &counts_t::l3_misses})
    EXPECT_NEAR(actual.*field, expected.*field, overhead) << Stride;
}

TEST(counts, a_compressed_loop_counts_like_a_recorded_one) {
  expect_same_counts_when_compressed<4>();
  expect_same_counts_when_compressed<-24>();
  expect_same_counts_when_compressed<64>();
  expect_same_counts_when_compressed<200>();
  expect_same_counts_when_compressed<-4096>();
}

TEST(counts, a_second_call_is_derived_from_the_first) {
  options_t options = make_options();
  options.records_first_uses = true;
  const report_t& report = run_translated(
      [] {
        read_elements<64>(lines.data(), line_count);
        layerprof_translator.send(request_t::count_as_second_call);
      },
      options);
  EXPECT_NEAR(count(report, &counts_t::l2_misses), line_count, overhead);
  EXPECT_NEAR(count(report, &counts_t::l3_misses), 0, overhead);
}

TEST(counts, requests_pause_and_reset_the_counts_and_clear_the_caches) {
  const auto count_second_pass = [](request_t request) {
    return count(run_translated([&] {
                   read_elements<64>(lines.data(), 256);
                   layerprof_translator.send(request_t::reset_counts);
                   layerprof_translator.send(request);
                   read_elements<64>(lines.data(), 256);
                   layerprof_translator.send(request_t::pause);
                   read_elements<64>(other_lines.data(), 1024);
                 }),
                 &counts_t::l1_misses);
  };
  EXPECT_NEAR(count_second_pass(request_t::resume), 0, overhead);
  EXPECT_NEAR(count_second_pass(request_t::clear_caches), 256, overhead);
}

TEST(counts, a_repeated_string_instruction_counts_once_and_accesses_its_range) {
  for (const bool is_backward : {false, true}) {
    const report_t& report = run_translated([&] {
      const size_t index = is_backward ? line_count - 1 : 0;
      void *source = &lines[index], *destination = &other_lines[index];
      size_t bytes = sizeof lines - 64;
      asm volatile("test %3, %3; jz 1f; std; 1: rep movsb; cld"
                   : "+S"(source), "+D"(destination), "+c"(bytes)
                   : "r"(is_backward)
                   : "memory", "cc");
    });
    EXPECT_LT(count(report, &counts_t::instructions), 1000);
    EXPECT_NEAR(count(report, &counts_t::l1_misses), 2 * line_count, overhead);
  }
}

// Each of these loads covers 8 or 16 lines, and its mask selects 3 of them.
[[gnu::noinline]] [[gnu::target("avx2")]] void gather_with_avx2() {
  const __m256i indices = _mm256_setr_epi32(0, 16, 32, 48, 64, 80, 96, -16);
  for (size_t line = 1; line < line_count; line += 8) {
    __m256i mask = _mm256_setr_epi32(-1, 0, 0, -1, 0, 0, 0, -1), values = mask;
    asm volatile("vpgatherdd %0, (%2, %3, 4), %1"
                 : "+&x"(mask), "+&x"(values)
                 : "r"(&lines[line]), "x"(indices));
  }
}

[[gnu::noinline]] [[gnu::target("avx512f")]] void scatter_with_avx512() {
  const __m512i indices = _mm512_setr_epi64(0, 16, 32, 48, 64, 80, 96, 112);
  for (size_t line = 0; line < line_count; line += 8)
    _mm512_mask_i64scatter_epi32(&lines[line], 0b1000'0101, indices, _mm256_set1_epi32(1), 4);
}

// Each of these loads straddles two lines, and its mask selects only elements of the second.
[[gnu::noinline]] [[gnu::target("avx2")]] void load_with_vector_mask() {
  const __m256i mask = _mm256_setr_epi32(0, 0, 0, 0, -1, -1, 0, 0);
  for (size_t line = 0; line < line_count; line += 2)
    asm volatile("vpmaskmovd (%0), %1, %%ymm0" : : "r"(&lines[line][12]), "x"(mask) : "xmm0");
}

[[gnu::noinline]] [[gnu::target("avx512f")]] void load_with_opmask() {
  for (size_t line = 0; line < line_count; line += 2)
    asm volatile("vaddps (%0), %%zmm0, %%zmm0%{%1%}"
                 :
                 : "r"(&lines[line][8]), "Yk"(__mmask16{0x0f00})
                 : "xmm0");
}

TEST(counts, gathers_and_masked_loads_access_only_the_selected_elements) {
  const auto count_misses = [](void (*call)()) {
    return count(run_translated(call), &counts_t::l1_misses);
  };
  EXPECT_NEAR(count_misses(gather_with_avx2), 3 * line_count / 8.0, overhead);
  EXPECT_NEAR(count_misses(load_with_vector_mask), line_count / 2.0, overhead);
  if (!__builtin_cpu_supports("avx512f")) GTEST_SKIP() << "the processor has no AVX-512";
  EXPECT_NEAR(count_misses(scatter_with_avx512), 3 * line_count / 8.0, overhead);
  EXPECT_NEAR(count_misses(load_with_opmask), line_count / 2.0, overhead);
}

[[gnu::noinline]] void branch_on(const char* conditions, size_t size) {
  for (size_t index = 0; index < size; ++index)
    asm volatile("cmpb $0, %0; je 1f; nop; 1:" : : "m"(conditions[index]) : "cc");
}

TEST(counts, half_of_random_branches_are_mispredicted_and_few_periodic_ones) {
  std::vector<char> conditions(20000);
  const auto get_miss_rate = [&] {
    const report_t& report =
        run_translated([&] { branch_on(conditions.data(), conditions.size()); });
    EXPECT_GE(count(report, &counts_t::branches), conditions.size());
    return count(report, &counts_t::branch_misses) / static_cast<double>(conditions.size());
  };
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (char& condition : conditions) condition = static_cast<char>(random() % 2);
  EXPECT_NEAR(get_miss_rate(), 0.5, 0.03);
  std::ranges::sort(conditions);
  EXPECT_LT(get_miss_rate(), 0.005);
  for (size_t index = 0; index < conditions.size(); ++index)
    conditions[index] = index % 5 < 2 ? 1 : 0;
  EXPECT_LT(get_miss_rate(), 0.005);
}

[[gnu::noinline]] void increment(int* counter, size_t times) {
  asm volatile("1: incl (%1); dec %0; jnz 1b" : "+r"(times) : "r"(counter) : "memory", "cc");
}

TEST(counts, contended_lines_miss_on_nearly_every_write_and_the_bytes_give_the_cause) {
  constexpr size_t times = 50000;
  for (const size_t distance : {0, 1, 16}) {
    const report_t& report = run_translated([&] {
      const std::jthread other(increment, lines[0].data(), times);
      increment(lines[0].data() + distance, times);
    });
    EXPECT_NEAR(count(report, &counts_t::true_sharing), distance == 0 ? 2 * times : 0, times / 5.0);
    EXPECT_NEAR(count(report, &counts_t::false_sharing), distance == 1 ? 2 * times : 0,
                times / 5.0);
  }
}

TEST(counts, spinning_is_not_work) {
  constexpr size_t times = 400'000;
  static std::atomic<int> flag;
  using wait_t = void (*)();
  for (const wait_t wait : std::initializer_list<wait_t>{
           [] {
             asm volatile("1: pause; cmpl $0, %0; je 1b" : : "m"(flag) : "cc");
           },
           [] {
             asm volatile("1: mov %0, %%eax; test %%eax, %%eax; je 1b" : : "m"(flag) : "eax", "cc");
           },
           [] {
             asm volatile("1: xor %%eax, %%eax; lock xadd %%eax, %0; je 1b"
                          : "+m"(flag)
                          :
                          : "eax", "cc");
           },
           [] {
             asm volatile("1: mov $24, %%eax; syscall; cmpl $0, %0; je 1b"
                          :
                          : "m"(flag)
                          : "rax", "rcx", "r11", "cc");
           }}) {
    flag = 0;
    const report_t& report = run_translated([&] {
      const std::jthread waiter(wait);
      increment(lines[0].data(), times);
      flag = 1;
    });
    ASSERT_EQ(report.threads.size(), 2);
    EXPECT_GT(count(report, &counts_t::spin_instructions), 4000);
    EXPECT_EQ(report.threads[0].spin_instructions, 0);
    const counts_t& waiter = report.threads[1];
    const auto is_in_wait = [&](const site_t& site) {
      return site.counts.spin_instructions > 1000;
    };
    EXPECT_GT(waiter.spin_instructions, 4000);
    for (const site_t& site : report.sites | std::views::filter(is_in_wait))
      EXPECT_LE(site.counts.instructions, 3);
  }
}

TEST(counts, library_code_counts_as_under_single_stepping) {
  const auto call = [] {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%g %s",
                  std::tgamma(static_cast<double>(lines[1][0]) + 2.5), "text");
    std::qsort(text.data(), 16, 1,
               [](const void* left, const void* right) { return std::memcmp(left, right, 1); });
  };
  call();  // binds the symbols
  const auto step = [](auto function) {
    const std::map counts = count_by_single_stepping(function);
    return std::ranges::fold_left(counts | std::views::values, 0.0, std::plus());
  };
  const double expected = step(call) - step([] {});
  if (expected == 0) GTEST_SKIP() << "ptrace is not permitted";
  const double empty = count(run_translated([] {}), &counts_t::instructions);
  EXPECT_NEAR(count(run_translated(call), &counts_t::instructions) - empty, expected,
              0.005 * expected);
}

}  // namespace
}  // namespace layerprof::translator
