#include "harness/memory/reuse.hpp"

#include <algorithm>
#include <bit>

namespace layerprof {
namespace {

// Distances 0 to 7 have a bucket each; then buckets start at 8, 10, 12, 14, 16, 20 and so on.
size_t get_bucket_index(size_t distance) {
  const size_t shift = std::max<size_t>(std::bit_width(distance), 3) - 3;
  return 4 * shift + (distance >> shift);
}

size_t get_bucket_start(size_t bucket) {
  return bucket < 8 ? bucket : (4 + bucket % 4) << (bucket / 4 - 1);
}

}  // namespace

size_t reuse_distance_t::touch(line_t line) {
  if (now_ != 0 && used_at_[now_] == line) return 0;
  if (now_ + 1 >= used_at_.size()) compact_timestamps();
  std::uint32_t& last = last_use_[line];
  const size_t word = now_ / 64;
  size_t distance = first_use;
  if (last == 0) {
    ++line_count_;
  } else {
    marks_[last / 64] ^= make_mask(last % 64, 1);
    if (last / 64 == word) {
      distance = std::popcount(marks_[word] >> last % 64);
    } else {
      distance = line_count_ - 1 - count_marks_through(last);
      add_to_tree(last / 64, -1);
    }
  }
  last = static_cast<std::uint32_t>(++now_);
  used_at_[now_] = line;
  marks_[now_ / 64] |= make_mask(now_ % 64, 1);
  if (now_ % 64 == 0) add_to_tree(word, std::popcount(marks_[word]));
  return distance;
}

void reuse_distance_t::add_to_tree(size_t word, int marks) {
  for (size_t node = word, end = marks_.size(); node < end; node |= node + 1)
    marks_by_word_[node] += marks;
}

size_t reuse_distance_t::count_marks_through(size_t time) const {
  size_t count = std::popcount(marks_[time / 64] & make_mask(0, time % 64 + 1));
  for (size_t words = time / 64; words != 0; words &= words - 1) count += marks_by_word_[words - 1];
  return count;
}

// Renumbers the timestamps consecutively, so that memory use grows with the number of lines rather
// than of accesses.
void reuse_distance_t::compact_timestamps() {
  std::vector<line_t> lines_by_time;
  lines_by_time.reserve(line_count_);
  for (size_t word = 0; word < marks_.size(); ++word) {
    for (mask_t marks = marks_[word]; marks != 0; marks &= marks - 1)
      lines_by_time.push_back(used_at_[64 * word + std::countr_zero(marks)]);
  }
  const size_t words = 3 * line_count_ / 64 + 256;
  used_at_.resize(words * 64);
  marks_.assign(words, 0);
  marks_by_word_.assign(words, 0);
  now_ = 0;
  for (const line_t line : lines_by_time) {
    last_use_[line] = static_cast<std::uint32_t>(++now_);
    used_at_[now_] = line;
    marks_[now_ / 64] |= make_mask(now_ % 64, 1);
  }
  for (size_t node = 0; node < words; ++node) {
    if (node < now_ / 64) marks_by_word_[node] += std::popcount(marks_[node]);
    if (const size_t parent = node | (node + 1); parent < words) {
      marks_by_word_[parent] += marks_by_word_[node];
    }
  }
}

void reuse_histogram_t::add(size_t distance) {
  if (distance == reuse_distance_t::first_use) {
    ++first_uses_;
    return;
  }
  bucket_t& bucket = buckets_[get_bucket_index(distance)];
  ++bucket.count;
  bucket.max_distance = std::max(bucket.max_distance, distance);
}

size_t reuse_histogram_t::compute_working_set() const {
  const auto count_reuses_from = [&](size_t bucket) {
    size_t reuses = 0;
    for (; bucket < buckets_.size(); ++bucket) reuses += buckets_[bucket].count;
    return reuses;
  };
  // Accesses to adjacent elements reuse a line almost immediately, whatever the overall access
  // pattern. Such reuses count only if there are almost no others. A distance of 0 never counts.
  const size_t first_far_bucket = get_bucket_index(16);
  const size_t first =
      10 * count_reuses_from(first_far_bucket) > first_uses_ ? first_far_bucket : 1;
  const size_t reuses = count_reuses_from(first);
  size_t covered = 0, lines = 1;
  for (size_t k = first; 10 * covered < 9 * reuses; ++k) {
    covered += buckets_[k].count;
    lines = buckets_[k].max_distance + 1;
  }
  return lines;
}

std::vector<reuse_histogram_t::point_t> reuse_histogram_t::compute_miss_curve() const {
  size_t misses = first_uses_;
  for (const bucket_t& bucket : buckets_) misses += bucket.count;
  std::vector<point_t> curve;
  for (size_t k = 0; k == 0 || misses != first_uses_; ++k) {
    misses -= buckets_[k].count;
    curve.push_back({get_bucket_start(k + 1), misses});
  }
  return curve;
}

}  // namespace layerprof
