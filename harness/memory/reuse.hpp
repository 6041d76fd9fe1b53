#pragma once

#include <array>
#include <optional>
#include <vector>

#include "harness/memory/cache.hpp"
#include "harness/memory/sparse_array.hpp"

namespace layerprof {

// Computes reuse distances: the number of distinct other lines accessed since a line's previous
// use. A fully associative LRU cache hits exactly when the distance is less than its capacity in
// lines.
class reuse_distance_t {
 public:
  static constexpr size_t first_use = ~size_t{0};

  size_t touch(line_t line);

 private:
  void add_to_tree(size_t word, int marks);
  size_t count_marks_through(size_t time) const;
  void compact_timestamps();

  // Each line sets a mark at the timestamp of its last use, so a distance is the number of later
  // marks.
  small_chunk_array_t<std::uint32_t> last_use_;  // 0 if never used
  std::vector<line_t> used_at_;
  std::vector<mask_t> marks_;
  std::vector<std::int32_t> marks_by_word_;  // a Fenwick tree over the completed words of `marks_`
  size_t now_ = 0, line_count_ = 0;
};

// A histogram of reuse distances, with four buckets per power of two.
class reuse_histogram_t {
 public:
  struct point_t {
    size_t lines, misses;
  };

  void add(size_t distance);
  // Returns the cache size in lines at which 90% of the non-immediate reuses hit. It is 1 for data
  // that is only streamed.
  size_t compute_working_set() const;
  // Returns the miss count as a function of the size of a fully associative cache, up to the size
  // at which only cold misses remain.
  std::vector<point_t> compute_miss_curve() const;

 private:
  struct bucket_t {
    size_t count = 0, max_distance = 0;
  };

  std::array<bucket_t, 128> buckets_{};
  size_t first_uses_ = 0;
};

}  // namespace layerprof
