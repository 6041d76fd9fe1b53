#include "harness/memory/hierarchy.hpp"

#include <bit>

namespace layerprof {

hierarchy_t::hierarchy_t(const machine_t& machine)
    : machine_(machine),
      line_shift_(std::countr_zero(machine.line_bytes)),
      byte_bit_padding_(line_shift_ < 6 ? (64 >> line_shift_) - 1 : 0),
      l1_lines_(static_cast<std::uint32_t>(machine.l1.lines)),
      is_coherent_(machine.cores > 1) {
  for (size_t core = 0; core < machine.cores; ++core) make_core();
  for (size_t thread = 0; thread < max_simulated_threads; ++thread)
    core_by_thread_[thread] = cores_[machine.get_core(thread)].get();
}

hierarchy_t::core_t& hierarchy_t::make_core() {
  if (machine_.l3 && cores_.size() % machine_.cores_per_l3 == 0)
    l3_caches_.push_back({cache_t(*machine_.l3)});
  return *cores_.emplace_back(std::make_unique<core_t>(
      cache_t(machine_.l1), std::optional<cache_t>(machine_.l2),
      machine_.l3 ? &l3_caches_.back() : nullptr, make_mask(cores_.size(), 1)));
}

void hierarchy_t::add_core(size_t thread) {
  if (!std::exchange(is_coherent_, true)) {
    auto& groups = cores_[0]->groups;
    groups.for_each([&](size_t index, const core_group_t& group) {
      groups[index].bytes.add_lines(group.held);
    });
  }
  core_by_thread_[thread] = &make_core();
}

void hierarchy_t::update_coherence(const range_access_t& access, const footprint_t& footprint,
                                   range_result_t& result) {
  const auto group_index = static_cast<line_t>((access.address >> line_shift_) / group_lines);
  const line_t first_line = group_index * group_lines;
  core_t& core = *core_by_thread_[access.thread];
  core_group_t& group = core.groups[group_index];

  mask_t sharing = group.invalidated & footprint.lines;
  mask_t true_sharing = group.bytes.find_overlaps(footprint, sharing);
  if (sharing != 0) result.other_thread = group.last_writers[std::countr_zero(sharing)];
  group.bytes.remove_lines(sharing);
  group.invalidated &= ~sharing;

  if (access.is_write) group.shared->exclusive_lines |= footprint.lines;
  for_each_bit(access.is_write ? group.shared->cores & ~core.bit : 0, [&](size_t other_index) {
    core_t& other = *cores_[other_index];
    core_group_t& other_group = other.groups[group_index];
    if (const mask_t held = other_group.held & footprint.lines; held != 0) {
      const mask_t in_l1 = other.l1.remove_lines(first_line, held, other_group.l1_ways.data());
      const mask_t in_l2 =
          other.l2 ? other.l2->remove_lines(first_line, held, other_group.l2_ways.data()) : 0;
      const mask_t overlaps = other_group.bytes.find_overlaps(footprint, in_l1 | in_l2);
      const mask_t ownership_misses = (in_l1 | in_l2) & ~result.l1_misses;
      if ((ownership_misses & ~true_sharing) != 0)
        result.other_thread = static_cast<std::uint8_t>(other_index);
      sharing |= ownership_misses;
      true_sharing |= ownership_misses & overlaps;
      result.falsely_invalidated |= in_l1 & ~overlaps;
      other_group.held &= ~held;
      other_group.invalidated |= in_l1;
      other_group.bytes.remove_lines(held);
    }
    const mask_t invalidated = other_group.invalidated & footprint.lines;
    group.shared->exclusive_lines &= ~invalidated;
    other_group.bytes.add(footprint, invalidated);
    for_each_bit(invalidated,
                 [&](size_t index) { other_group.last_writers[index] = access.thread; });
  });

  result.l1_misses |= sharing;
  result.conflict &= ~sharing;
  result.true_sharing = true_sharing;
  result.false_sharing = sharing & ~true_sharing;
}

void hierarchy_t::add_first_uses(std::uint32_t site, std::uint8_t thread, line_t first_line,
                                 mask_t lines, mask_t l3_misses) {
  while (lines != 0) {
    const int index = std::countr_zero(lines);
    const mask_t selected = lines & mask_t{0xffff} << index;
    first_uses_.push_back({first_line + index, site, static_cast<std::uint16_t>(selected >> index),
                           static_cast<std::uint8_t>(std::popcount(selected & l3_misses)), thread});
    lines &= ~selected;
  }
}

void hierarchy_t::count_as_second_call(const std::function<void(const correction_t&)>& apply) {
  for (const first_use_t& use : std::exchange(first_uses_, {})) {
    core_t& core = *core_by_thread_[use.thread];
    core_group_t& group = core.groups[use.first_line / group_lines];
    const size_t index = use.first_line % group_lines;
    const line_t first_line = use.first_line - index;
    const mask_t lines = mask_t{use.lines} << index;
    const mask_t l2_misses =
        core.l2 ? touch<false>(*core.l2, first_line, lines, group.l2_ways) : lines;
    const mask_t l3_misses =
        core.l3 != nullptr ? touch<false>(core.l3->cache, first_line, l2_misses, *group.l3_ways)
                           : l2_misses;
    apply({use.site, use.thread, std::popcount(l2_misses) - std::popcount(lines),
           std::popcount(l3_misses) - use.l3_miss_count});
  }
}

}  // namespace layerprof
