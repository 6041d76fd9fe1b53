#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "harness/memory/access.hpp"
#include "harness/memory/replacement.hpp"

namespace layerprof {

using line_t = std::uint32_t;  // a simulated address divided by the line size

enum class policy_t { lru, tree_plru };

struct geometry_t {
  size_t lines;
  size_t ways;  // at most 65,536; under tree_plru, a power of two up to 64
  policy_t policy = policy_t::lru;
};

// Calls visit(index) for each set bit of `mask`, in ascending order.
template <class Visit>
[[gnu::always_inline]] inline void for_each_bit(mask_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(static_cast<size_t>(std::countr_zero(mask)));
}

// The tags of one set-associative cache. A lookup does not search its set: the caller stores, for
// each line, the way in which the line was last inserted.
//
// The operations on several lines take a mask in which bit i selects line `first_line + i`, whose
// way is `way_hints[i]`.
class cache_t {
 public:
  using way_t = std::uint16_t;

  explicit cache_t(const geometry_t& geometry);

  // Returns whether `line` hit. On a miss it is inserted, and evicts another line if its set is
  // full.
  [[gnu::always_inline]] bool touch(line_t line, way_t& way_hint) {
    const size_t set = get_set(line);
    return with_policy([&] [[gnu::always_inline]] (const auto policy) {
      return touch_set(policy, set, &tags_[set * ways_], line, way_hint);
    });
  }

  // Returns whether `line` hit. A miss changes nothing.
  [[gnu::always_inline]] bool touch_if_present(line_t line, way_t way_hint) {
    const size_t set = get_set(line);
    if (tags_[set * ways_ + way_hint] != line) return false;
    with_policy([&] [[gnu::always_inline]] (const auto policy) { policy.touch(set, way_hint); });
    return true;
  }

  // Starts loading the model's state of the set of `line` into the host's cache.
  [[gnu::always_inline]] void prefetch(line_t line) const {
    const size_t set = get_set(line);
    __builtin_prefetch(&tags_[set * ways_]);
    __builtin_prefetch(&tags_[(set + 1) * ways_ - 1]);
    __builtin_prefetch(&states_[set]);
  }

  // Touches the selected lines in ascending order, and returns the mask of those that missed.
  [[gnu::always_inline]] mask_t touch_lines(line_t first_line, mask_t lines, way_t* way_hints) {
    const size_t first_set = get_set(first_line);
    if (first_set + std::bit_width(lines) > set_count_) [[unlikely]]
      return touch_wrapping_lines(first_line, lines, way_hints);
    return with_policy([&] [[gnu::always_inline]] (const auto policy) {
      mask_t hits = 0;
      for (mask_t remaining = lines; remaining != 0;) {
        const size_t index = std::countr_zero(remaining),
                     count = std::countr_one(remaining >> index);
        hits |= touch_run(policy, first_set + index, first_line + index, way_hints + index, count)
                << index;
        remaining &= remaining + (remaining & -remaining);
      }
      return lines & ~hits;
    });
  }

  // Removes the selected lines, whose ways are then filled first. Returns the mask of those that
  // were present.
  mask_t remove_lines(line_t first_line, mask_t lines, const way_t* way_hints);

 private:
  enum class algorithm_t : std::uint8_t { packed_lru, ring_lru, tree_plru };
  static constexpr line_t no_line = ~line_t{0};

  size_t get_set(line_t line) const {
    return has_power_of_two_sets_ ? line & (set_count_ - 1) : line % set_count_;
  }

  template <class Operation>
  [[gnu::always_inline]] auto with_policy(Operation operation)
      -> std::invoke_result_t<Operation, packed_lru_t> {
    if (algorithm_ == algorithm_t::packed_lru)
      return operation(packed_lru_t{states_.data(), 4 * (ways_ - 1)});
    if (algorithm_ == algorithm_t::ring_lru) [[unlikely]]
      return operation(ring_lru_t{states_.data(), links_.data(), ways_});
    return operation(
        tree_plru_t{states_.data(), empty_ways_.data(), paths_.data(), victims_.data(), ways_});
  }

  template <class Policy>
  [[gnu::always_inline]] static bool touch_set(const Policy& policy, size_t set, line_t* set_tags,
                                               line_t line, way_t& way_hint) {
    if (set_tags[way_hint] == line) {
      policy.touch(set, way_hint);
      return true;
    }
    const size_t way = policy.evict(set);
    set_tags[way] = line;
    way_hint = static_cast<way_t>(way);
    return false;
  }

  // Touches `count` consecutive lines, and returns the mask of those that hit. It is the model's
  // innermost loop, and a function of its own so that its variables stay in registers.
  template <class Policy>
  [[gnu::noinline]] mask_t touch_run(const Policy& given_policy, size_t first_set, line_t line,
                                     way_t* way_hints, size_t count) {
    Policy policy = given_policy;
    policy.skip_sets(first_set);
    const size_t ways = ways_;
    line_t* tags = &tags_[first_set * ways];
    mask_t hits = 0;
    for (size_t index = 0; index < count; ++index, ++line, tags += ways) {
      if (touch_set(policy, index, tags, line, way_hints[index])) hits |= mask_t{1} << index;
    }
    return hits;
  }

  // touch_lines for lines whose sets wrap around to set 0.
  mask_t touch_wrapping_lines(line_t first_line, mask_t lines, way_t* way_hints);

  size_t ways_;
  line_t set_count_;
  bool has_power_of_two_sets_;
  algorithm_t algorithm_;
  std::vector<line_t> tags_;           // by set, then by way
  std::vector<std::uint64_t> states_;  // of the replacement policy, by set
  std::vector<ring_lru_t::link_t> links_;
  std::vector<mask_t> empty_ways_;
  std::vector<tree_plru_t::path_t> paths_;
  std::vector<way_t> victims_;
};

}  // namespace layerprof
