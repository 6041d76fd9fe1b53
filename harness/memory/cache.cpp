#include "harness/memory/cache.hpp"

namespace layerprof {

cache_t::cache_t(const geometry_t& geometry)
    : ways_(geometry.ways),
      set_count_(static_cast<line_t>(geometry.lines / geometry.ways)),
      has_power_of_two_sets_(std::has_single_bit(set_count_)),
      algorithm_(geometry.policy == policy_t::tree_plru ? algorithm_t::tree_plru
                 : ways_ <= packed_lru_t::max_ways      ? algorithm_t::packed_lru
                                                        : algorithm_t::ring_lru),
      tags_(set_count_ * ways_, no_line),
      states_(set_count_, algorithm_ == algorithm_t::packed_lru ? packed_lru_t::initial_state : 0) {
  if (algorithm_ == algorithm_t::ring_lru) {
    links_.reserve(tags_.size());
    for (size_t slot = 0; slot < tags_.size(); ++slot) {
      links_.push_back(
          {static_cast<way_t>((slot + ways_ - 1) % ways_), static_cast<way_t>((slot + 1) % ways_)});
    }
  }
  if (algorithm_ != algorithm_t::tree_plru) return;
  empty_ways_.assign(set_count_, make_mask(0, ways_));
  paths_.resize(ways_);
  for (size_t way = 0; way < ways_; ++way) {
    for (size_t node = ways_ + way; node > 1; node /= 2) {
      paths_[way].unchanged &= ~make_mask(node / 2, 1);
      if (node % 2 == 0) paths_[way].values |= make_mask(node / 2, 1);
    }
  }
  if (ways_ > tree_plru_t::max_tabulated_ways) return;
  for (mask_t tree = 0; tree < mask_t{1} << ways_; ++tree)
    victims_.push_back(static_cast<way_t>(tree_plru_t::find_victim(tree, ways_)));
}

mask_t cache_t::touch_wrapping_lines(line_t first_line, mask_t lines, way_t* way_hints) {
  mask_t misses = 0;
  for_each_bit(lines, [&](size_t index) {
    if (!touch(first_line + index, way_hints[index])) misses |= make_mask(index, 1);
  });
  return misses;
}

mask_t cache_t::remove_lines(line_t first_line, mask_t lines, const way_t* way_hints) {
  return with_policy([&](const auto policy) {
    mask_t removed = 0;
    for_each_bit(lines, [&](size_t index) {
      const line_t line = first_line + index;
      const size_t set = get_set(line);
      line_t& tag = tags_[set * ways_ + way_hints[index]];
      if (tag != line) return;
      tag = no_line;
      policy.release(set, way_hints[index]);
      removed |= make_mask(index, 1);
    });
    return removed;
  });
}

}  // namespace layerprof
