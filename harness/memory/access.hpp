#pragma once

#include <cstddef>
#include <cstdint>

namespace layerprof {

using std::size_t;
using address_t = std::uint64_t;
using mask_t = std::uint64_t;  // one bit per byte of a block, or per core

inline constexpr size_t max_simulated_threads = 64;
inline constexpr size_t block_bytes = 64;  // the bytes that one mask covers

enum class access_kind_t : std::uint8_t { read, write, atomic_read, atomic_write };

inline bool is_write_access(access_kind_t kind) {
  return kind == access_kind_t::write || kind == access_kind_t::atomic_write;
}
inline bool is_atomic(access_kind_t kind) {
  return kind == access_kind_t::atomic_read || kind == access_kind_t::atomic_write;
}

// Returns a mask with bits [first, first + count) set. `count` is between 1 and 64.
inline mask_t make_mask(size_t first, size_t count) {
  return ~mask_t{0} >> (64 - count) << first;
}

// Contiguous bytes that one instruction accessed consecutively, within one block and one cache
// line.
struct access_t {
  address_t address;   // in the simulated address space
  std::uint32_t site;  // the index of the instruction
  std::uint8_t bytes;
  std::uint8_t thread;
  access_kind_t kind;
  bool is_read_only;  // never written, so it cannot race or be invalidated

  size_t block() const { return address / block_bytes; }
  mask_t mask() const { return make_mask(address % block_bytes, bytes); }
};

}  // namespace layerprof
