#pragma once

// The general-purpose registers of a sampled thread, indexed by their DWARF numbers.

#include <array>
#include <cstdint>
#include <optional>

namespace layerprof::sampler {

using address_t = std::uint64_t;

#ifdef __x86_64__
constexpr int register_count = 17, frame_pointer = 6, stack_pointer = 7, program_counter = 16;
// The registers that perf_event copies, and the DWARF number of each in the order that it does.
constexpr std::uint64_t perf_register_mask = 0xff01ff;
constexpr std::array perf_register_order = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                            8, 9, 10, 11, 12, 13, 14, 15};
#else  // AArch64, whose DWARF numbers are perf_event's
constexpr int register_count = 33, frame_pointer = 29, stack_pointer = 31, program_counter = 32;
constexpr std::uint64_t perf_register_mask = (std::uint64_t{1} << register_count) - 1;
constexpr auto perf_register_order = [] {
  std::array<int, register_count> order{};
  for (int index = 0; index < register_count; ++index) order[index] = index;
  return order;
}();
#endif

// A register is empty if its value was not recorded, or cannot be recovered in an outer frame.
using registers_t = std::array<std::optional<address_t>, register_count>;

}  // namespace layerprof::sampler
