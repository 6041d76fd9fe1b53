#pragma once

// Replacement policies of a set-associative cache. Each has the same three operations on a set:
// `touch` records a hit, `evict` selects the way for a new line and records its use, and `release`
// makes a way the next to be filled. A policy is a small view of the cache's state, whose set 0 is
// moved by `skip_sets`.

#include <bit>
#include <cstdint>

#include "harness/memory/access.hpp"

namespace layerprof {

// LRU for up to 16 ways. A set's state lists its ways as nibbles, the most recently used lowest.
struct packed_lru_t {
  static constexpr size_t max_ways = 16;
  static constexpr std::uint64_t initial_state = 0xfedcba9876543210;

  void touch(size_t set, size_t way) const {
    const std::uint64_t order = states[set], moved = mask_through(order, way);
    states[set] = (order & ~moved) | (order << 4 & moved) | way;
  }

  size_t evict(size_t set) const {
    const size_t way = states[set] >> oldest_shift & 15;
    states[set] = states[set] << 4 | way;
    return way;
  }

  void release(size_t set, size_t way) const {
    const std::uint64_t order = states[set], newer = mask_through(order, way) >> 4;
    const std::uint64_t others = (order & newer) | (order >> 4 & ~newer);
    states[set] = (others & ~(std::uint64_t{15} << oldest_shift)) | way << oldest_shift;
  }

  void skip_sets(size_t count) { states += count; }

  // Returns a mask of the nibbles of `order` up to and including the lowest that equals `way`.
  static std::uint64_t mask_through(std::uint64_t order, size_t way) {
    constexpr std::uint64_t ones = 0x1111111111111111;
    const std::uint64_t differences = order ^ way * ones;
    const std::uint64_t zero_nibbles = (differences - ones) & ~differences & 8 * ones;
    return zero_nibbles ^ (zero_nibbles - 1);
  }

  std::uint64_t* states;
  size_t oldest_shift;  // 4 * (ways - 1)
};

// LRU for any number of ways. A set is a ring in order of use, in which the oldest way follows the
// newest. A set's state is its newest way.
struct ring_lru_t {
  struct link_t {
    std::uint16_t older, newer;
  };

  void touch(size_t set, size_t way) const {
    link_t* ring = links + set * ways;
    const auto newest = static_cast<std::uint16_t>(states[set]);
    const std::uint16_t oldest = ring[newest].newer;
    states[set] = way;
    if (way == newest || way == oldest) return;
    ring[ring[way].older].newer = ring[way].newer;
    ring[ring[way].newer].older = ring[way].older;
    ring[way] = {newest, oldest};
    ring[newest].newer = ring[oldest].older = static_cast<std::uint16_t>(way);
  }

  size_t evict(size_t set) const { return states[set] = links[set * ways + states[set]].newer; }

  void release(size_t set, size_t way) const {
    touch(set, way);
    states[set] = links[set * ways + way].older;
  }

  void skip_sets(size_t count) {
    states += count;
    links += count * ways;
  }

  std::uint64_t* states;
  link_t* links;
  size_t ways;
};

// Tree pseudo-LRU. Bit 1 of a set's state is the root, and bit n has the children 2n and 2n + 1.
// Each bit selects the child that contains the victim.
struct tree_plru_t {
  static constexpr size_t max_tabulated_ways = 8;

  // The nodes that are not ancestors of a way, and the values that point its ancestors away from
  // it.
  struct path_t {
    mask_t unchanged = ~mask_t{0}, values = 0;
  };

  static size_t find_victim(mask_t tree, size_t ways) {
    size_t node = 1;
    while (node < ways) node = 2 * node + (tree >> node & 1);
    return node - ways;
  }

  void touch(size_t set, size_t way) const {
    states[set] = (states[set] & paths[way].unchanged) | paths[way].values;
  }

  size_t evict(size_t set) const {
    size_t way = 0;
    if (empty_ways[set] != 0) [[unlikely]] {
      way = std::countr_zero(empty_ways[set]);
      empty_ways[set] &= empty_ways[set] - 1;
    } else {
      way = ways <= max_tabulated_ways ? victims[states[set]] : find_victim(states[set], ways);
    }
    touch(set, way);
    return way;
  }

  void release(size_t set, size_t way) const { empty_ways[set] |= make_mask(way, 1); }

  void skip_sets(size_t count) {
    states += count;
    empty_ways += count;
  }

  std::uint64_t* states;
  mask_t* empty_ways;            // by set
  const path_t* paths;           // by way
  const std::uint16_t* victims;  // by state, if ways <= max_tabulated_ways
  size_t ways;
};

}  // namespace layerprof
