#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "harness/memory/byte_sets.hpp"
#include "harness/memory/cache.hpp"
#include "harness/memory/sparse_array.hpp"

namespace layerprof {

struct machine_t {
  size_t line_bytes;
  size_t cores;
  geometry_t l1;
  std::optional<geometry_t> l2{}, l3{};
  size_t pinned_threads = 0;  // the team size if libgomp pins the threads, and 0 otherwise
  size_t cores_per_l3 = max_simulated_threads;  // consecutive cores

  // With both `close` and `spread` binding, libgomp assigns each core an equal block of consecutive
  // threads, and the remaining threads one per core. Unpinned threads are assigned round-robin.
  size_t get_core(size_t thread) const {
    const size_t threads_per_core = pinned_threads / cores;
    return thread < threads_per_core * cores ? thread / threads_per_core : thread % cores;
  }
};

enum class sharing_t { none, true_sharing, false_sharing };

// The result of an access to one line.
struct access_result_t {
  bool l1_miss = false, l2_miss = false, l3_miss = false;
  bool conflict = false;                // the L1 miss was due to associativity, not capacity
  sharing_t sharing = sharing_t::none;  // set when another core caused the L1 miss
  std::uint32_t other_thread = 0;       // a thread on that core
};

// Contiguous bytes that one thread reads or writes. They lie in one aligned group of 64 lines.
struct range_access_t {
  address_t address;  // simulated
  size_t bytes;
  std::uint32_t site;  // identifies the instruction to count_as_second_call
  std::uint8_t thread;
  bool is_write;
  bool is_read_only = false;  // nothing writes this memory, so it needs no coherence
};

struct line_access_t {
  address_t line;  // an address divided by the line size
  std::uint32_t site;
};

// The result of a range_access_t. Bit i of each mask stands for line i of the group.
struct range_result_t {
  mask_t l1_misses = 0, l2_misses = 0, l3_misses = 0;
  mask_t conflict = 0, true_sharing = 0, false_sharing = 0;  // disjoint subsets of l1_misses
  mask_t falsely_invalidated = 0;  // removed from another core's L1, which had used other bytes
  std::uint8_t other_thread = 0;   // a thread on a core that caused a sharing miss
};

// A private L1 and L2 for each core and an L3 for each block of cores, none inclusive and none
// prefetching.
// A write invalidates the line in every other core. If another core still held the line, the write
// is an L1 miss even when the line is present, because it must request ownership.
//
// State is kept for groups of 64 lines, so an access to consecutive lines costs one lookup and a
// few mask operations for coherence, plus one short loop for each level that it reaches.
class hierarchy_t {
 public:
  explicit hierarchy_t(const machine_t& machine);

  // Moves `thread` to a new core. If there was only one core, every line that it has used counts
  // as used in full, since a single core does not track bytes.
  void add_core(size_t thread);
  size_t get_core_count() const { return cores_.size(); }

  [[gnu::always_inline]] access_result_t access(const access_t& access) {
    const range_result_t lines =
        access_range<true>({access.address, access.bytes, access.site, access.thread,
                            is_write_access(access.kind), access.is_read_only});
    return {lines.l1_misses != 0,
            lines.l2_misses != 0,
            lines.l3_misses != 0,
            lines.conflict != 0,
            lines.true_sharing != 0    ? sharing_t::true_sharing
            : lines.false_sharing != 0 ? sharing_t::false_sharing
                                       : sharing_t::none,
            lines.other_thread};
  }

  // Equivalent to accessing the range's lines one by one, in ascending order.
  // With `IsOneLine`, the range must lie in one line.
  template <bool IsOneLine>
  [[gnu::always_inline]] range_result_t access_range(const range_access_t& access) {
    core_t& core = *core_by_thread_[access.thread];
    const auto line = static_cast<line_t>(access.address >> line_shift_);
    const size_t index = line % group_lines;
    const size_t line_count =
        IsOneLine ? 1 : ((access.address + access.bytes - 1) >> line_shift_) - line + 1;
    const mask_t lines = make_mask(index, line_count);
    const line_t first_line = line - index;
    core_group_t& group = core.groups[line / group_lines];

    range_result_t result;
    result.l1_misses = touch<IsOneLine>(core.l1, first_line, lines, group.l1_ways);
    if (result.l1_misses != 0) fetch<IsOneLine>(access, core, group, first_line, result);
    if (!is_coherent_ || access.is_read_only) return result;

    const footprint_t footprint = get_footprint<IsOneLine>(access, lines);
    if ((group.invalidated & lines) != 0 ||
        (access.is_write && needs_ownership(core, group, lines))) {
      range_result_t updated = result;  // so that `result` can stay in registers
      update_coherence(access, footprint, updated);
      result = updated;
    }
    group.bytes.add(footprint, lines);
    return result;
  }

  // A shortcut for an access within one line. If that is an L1 hit which concerns no other core,
  // performs it and returns true. Otherwise the caller must pass it to access_range.
  [[gnu::always_inline]] bool try_local_hit(const range_access_t& access) {
    core_t& core = *core_by_thread_[access.thread];
    const auto line = static_cast<line_t>(access.address >> line_shift_);
    const size_t index = line % group_lines;
    core_group_t* group = core.groups.find(line / group_lines);
    if (group == nullptr || !core.l1.touch_if_present(line, group->l1_ways[index])) return false;
    if (!is_coherent_) return true;
    const mask_t lines = make_mask(index, 1);
    return !(access.is_write && needs_ownership(core, *group, lines)) &&
           group->bytes.try_add(index, get_footprint<true>(access, lines).first_bytes);
  }

  static constexpr size_t max_batch_size = 1024;

  // For a model of one core. It is equivalent to accessing the simulated lines in order, and calls
  // count_miss(access, result) for each L1 miss. Each pass prefetches what the next one reads,
  // because the model's state for scattered lines is rarely in the host's cache.
  template <class Visit>
  [[gnu::always_inline]] void access_batch(std::span<const line_access_t> accesses,
                                           std::uint8_t thread, Visit count_miss) {
    core_t& core = *cores_[0];
    std::array<core_group_t*, max_batch_size> groups;
    for (size_t index = 0; index < accesses.size(); ++index) {
      groups[index] = &core.groups[accesses[index].line / group_lines];
      __builtin_prefetch(&groups[index]->l1_ways[accesses[index].line % group_lines]);
    }
    std::array<std::uint16_t, max_batch_size> misses;
    size_t miss_count = 0;
    for (size_t index = 0; index < accesses.size(); ++index) {
      const auto line = static_cast<line_t>(accesses[index].line);
      core_group_t& group = *groups[index];
      if (core.l1.touch(line, group.l1_ways[line % group_lines])) continue;
      misses[miss_count++] = static_cast<std::uint16_t>(index);
      __builtin_prefetch(&group);
      __builtin_prefetch(&group.l2_ways[line % group_lines]);
      __builtin_prefetch(&group.fetch_times[line % group_lines]);
      if (core.l2) core.l2->prefetch(line);
    }
    for (const size_t index : std::span(misses).first(miss_count)) {
      const auto line = static_cast<line_t>(accesses[index].line);
      range_result_t result{.l1_misses = make_mask(line % group_lines, 1)};
      fetch<true>({address_t{line} << line_shift_, 1, accesses[index].site, thread, false}, core,
                  *groups[index], line - line % group_lines, result);
      count_miss(accesses[index], result);
    }
  }

  // From now on, remembers each core's first use of each line, for count_as_second_call.
  void record_first_uses() { records_first_uses_ = true; }

  // How a site's misses in a second call differ from those in the first.
  struct correction_t {
    std::uint32_t site;
    std::uint8_t thread;
    int l2_misses, l3_misses;
  };

  // Derives the L2 and L3 misses of a second call that makes the same accesses. Only a core's first
  // use of a line can have a different result, so only those uses are replayed.
  void count_as_second_call(const std::function<void(const correction_t&)>& apply);

 private:
  using way_hints_t = std::array<cache_t::way_t, group_lines>;

  // The state of a group that all cores share.
  struct shared_group_t {
    mask_t cores = 0;            // those that have used it
    mask_t exclusive_lines = 0;  // held by one core, and not invalidated in any other
  };

  struct l3_t {
    cache_t cache;
    sparse_array_t<way_hints_t, 16> ways{};  // by group
  };

  // The state of a group in one core.
  struct core_group_t {
    shared_group_t* shared = nullptr;  // set at the first miss
    way_hints_t* l3_ways = nullptr;    // likewise
    mask_t fetched = 0;                // lines that this core has ever used
    mask_t held = 0;                   // lines fetched since another core last wrote them
    mask_t invalidated = 0;            // lines that another core's write removed from the L1
    // For a held line, the bytes that this core has used. For an invalidated line, the bytes that
    // other cores have written since.
    byte_set_t bytes;
    way_hints_t l1_ways{}, l2_ways{};
    std::array<std::uint32_t, group_lines> fetch_times{};  // core_t::miss_count at the last fetch
    std::array<std::uint8_t, group_lines> last_writers{};  // threads, for invalidated lines
  };

  struct core_t {
    cache_t l1;
    std::optional<cache_t> l2;
    l3_t* l3;    // null if the machine has none
    mask_t bit;  // identifies it in shared_group_t::cores
    std::uint32_t miss_count = 0;
    sparse_array_t<core_group_t, 1> groups{};
  };

  // Up to 16 lines that missed the L2 at their first use. Bit i stands for `first_line + i`.
  struct first_use_t {
    line_t first_line;
    std::uint32_t site;
    std::uint16_t lines;
    std::uint8_t l3_miss_count, thread;
  };

  template <bool IsOneLine>
  [[gnu::always_inline]] static mask_t touch(cache_t& cache, line_t first_line, mask_t lines,
                                             way_hints_t& ways) {
    if (!IsOneLine) return cache.touch_lines(first_line, lines, ways.data());
    const size_t index = std::countr_zero(lines);
    return cache.touch(first_line + index, ways[index]) ? 0 : lines;
  }

  static bool needs_ownership(const core_t& core, const core_group_t& group, mask_t lines) {
    return group.shared->cores != core.bit && (lines & ~group.shared->exclusive_lines) != 0;
  }

  // Classifies result.l1_misses and looks them up in the outer levels.
  template <bool IsOneLine>
  [[gnu::always_inline]] void fetch(const range_access_t& access, core_t& core, core_group_t& group,
                                    line_t first_line, range_result_t& result) {
    if (group.shared == nullptr) [[unlikely]] {
      group.shared = &shared_groups_[first_line / group_lines];
      group.shared->cores |= core.bit;
      if (core.l3 != nullptr) group.l3_ways = &core.l3->ways[first_line / group_lines];
    }
    const mask_t misses = result.l1_misses;
    const mask_t first_uses = misses & ~std::exchange(group.fetched, group.fetched | misses);
    group.held |= misses;
    group.shared->exclusive_lines &= ~misses;
    // A conflict miss refetches a line before the cache has taken in as many lines as it holds.
    std::uint32_t miss_count = core.miss_count;
    const std::uint32_t capacity = l1_lines_;
    for (mask_t remaining = misses; remaining != 0; remaining &= remaining - 1) {
      std::uint32_t& fetch_time = group.fetch_times[std::countr_zero(remaining)];
      if (++miss_count - fetch_time < capacity) result.conflict |= remaining & -remaining;
      fetch_time = miss_count;
      if (IsOneLine) break;
    }
    core.miss_count = miss_count;
    result.conflict &= ~first_uses;

    result.l2_misses =
        core.l2 ? touch<IsOneLine>(*core.l2, first_line, misses, group.l2_ways) : misses;
    if (result.l2_misses == 0) return;
    result.l3_misses = core.l3 != nullptr ? touch<IsOneLine>(core.l3->cache, first_line,
                                                             result.l2_misses, *group.l3_ways)
                                          : result.l2_misses;
    if (first_uses != 0 && records_first_uses_)
      add_first_uses(access.site, access.thread, first_line, first_uses, result.l3_misses);
  }

  template <bool IsOneLine>
  [[gnu::always_inline]] footprint_t get_footprint(const range_access_t& access,
                                                   mask_t lines) const {
    const mask_t from_first = ~mask_t{0} << get_byte_bit(access.address);
    const size_t last_bit = get_byte_bit(access.address + access.bytes - 1);
    const mask_t through_last = ~mask_t{0} >> (63 - (last_bit | byte_bit_padding_));
    if (!IsOneLine && !std::has_single_bit(lines)) return {lines, from_first, through_last};
    return {lines, from_first & through_last, from_first & through_last};
  }

  // Scales the offset of `address` in its line to the range 0 to 63.
  size_t get_byte_bit(address_t address) const { return (address << 6 >> line_shift_) % 64; }

  void update_coherence(const range_access_t& access, const footprint_t& footprint,
                        range_result_t& result);
  void add_first_uses(std::uint32_t site, std::uint8_t thread, line_t first_line, mask_t lines,
                      mask_t l3_misses);
  core_t& make_core();

  machine_t machine_;
  int line_shift_;
  size_t byte_bit_padding_;  // in a line shorter than 64 bytes, a byte has this many further bits
  std::uint32_t l1_lines_;
  bool is_coherent_;
  bool records_first_uses_ = false;
  std::array<core_t*, max_simulated_threads> core_by_thread_{};
  std::vector<std::unique_ptr<core_t>> cores_;
  std::deque<l3_t> l3_caches_;
  sparse_array_t<shared_group_t, 64> shared_groups_;
  std::deque<first_use_t> first_uses_;
};

}  // namespace layerprof
