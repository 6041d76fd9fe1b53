#pragma once

// Sets of bytes within a group of 64 consecutive cache lines. A line's bytes are a mask_t, in which
// one bit stands for several bytes if the line is longer than 64 bytes.

#include <array>
#include <memory>

#include "harness/memory/cache.hpp"

namespace layerprof {

inline constexpr size_t group_lines = 64;

// The bytes of one contiguous access. Only its first and last line can be partly covered.
struct footprint_t {
  mask_t lines;
  mask_t first_bytes, last_bytes;  // equal if there is one line

  mask_t get_bytes(size_t index) const {
    if (index == static_cast<size_t>(std::countr_zero(lines))) return first_bytes;
    return lines >> index == 1 ? last_bytes : ~mask_t{0};
  }

  mask_t get_partial_lines() const {
    return (~first_bytes != 0 ? lines & -lines : 0) |
           (~last_bytes != 0 ? std::bit_floor(lines) : 0);
  }
};

// Any set of bytes. It allocates a mask for each line only once a line is partly covered.
class byte_set_t {
 public:
  // Adds the part of `footprint` that is in `lines`.
  [[gnu::always_inline]] void add(const footprint_t& footprint, mask_t lines) {
    lines &= ~full_lines_;
    if (lines == 0) return;
    const mask_t partial = lines & footprint.get_partial_lines();
    full_lines_ |= lines & ~partial;
    if (partial == 0) return;
    if (!bytes_) [[unlikely]]
      bytes_ = std::make_unique<std::array<mask_t, group_lines>>();
    for_each_bit(partial, [&](size_t index) {
      const mask_t previous = (partial_lines_ >> index & 1) != 0 ? (*bytes_)[index] : 0;
      (*bytes_)[index] = previous | footprint.get_bytes(index);
      if (~(*bytes_)[index] == 0) full_lines_ |= make_mask(index, 1);
    });
    partial_lines_ |= partial;
  }

  // Adds `bytes` of line `index`. Returns false, and does nothing, if the line has no bytes yet.
  [[gnu::always_inline]] bool try_add(size_t index, mask_t bytes) {
    if ((full_lines_ >> index & 1) != 0) return true;
    if ((partial_lines_ >> index & 1) == 0) return false;
    (*bytes_)[index] |= bytes;
    if (~(*bytes_)[index] == 0) full_lines_ |= make_mask(index, 1);
    return true;
  }

  void add_lines(mask_t lines) { full_lines_ |= lines; }

  void remove_lines(mask_t lines) {
    full_lines_ &= ~lines;
    partial_lines_ &= ~lines;
  }

  // Returns those of `lines` in which this set contains a byte of `footprint`.
  mask_t find_overlaps(const footprint_t& footprint, mask_t lines) const {
    mask_t overlaps = lines & full_lines_;
    for_each_bit(lines & partial_lines_ & ~full_lines_, [&](size_t index) {
      if (((*bytes_)[index] & footprint.get_bytes(index)) != 0) overlaps |= make_mask(index, 1);
    });
    return overlaps;
  }

 private:
  mask_t full_lines_ = 0;
  mask_t partial_lines_ = 0;  // the lines whose element of bytes_ is valid
  std::unique_ptr<std::array<mask_t, group_lines>> bytes_;
};

}  // namespace layerprof
