#pragma once

// The microkernel: one tile of a matrix product, summed in registers.

#include <array>
#include <span>
#include <vector>

#include "layers/simd/block_sizes.hpp"

namespace layerprof {

// Rows that start at data + offsets[r].
template <class T>
struct rows_t {
  T* data;
  const size_t* offsets;
};

// The offsets of a tile's vectors within a row. The vectors may overlap. In a wide tile they are
// consecutive, except for the last vector, whose offset is the last entry.
using vector_offsets_t = std::array<size_t, tile_vectors>;

// The terms of a tile's sums. A term has the offsets of a column of a and of the matching row of b.
// They are stored as runs in which both offsets advance by constant steps, because loading each
// term's offsets would add a tenth to the microkernel's instructions.
struct terms_t {
  struct run_t {
    size_t a_offset, b_offset, count;
  };

  size_t a_step = 1, b_step = 1;
  std::vector<run_t> runs{};
  size_t count = 0;

  bool continues(const run_t& run, size_t a_offset, size_t b_offset) const {
    return a_offset == run.a_offset + run.count * a_step &&
           b_offset == run.b_offset + run.count * b_step;
  }

  // Appends `run`, which must not be empty.
  void add(const run_t& run) {
    count += run.count;
    if (!runs.empty() && continues(runs.back(), run.a_offset, run.b_offset)) {
      runs.back().count += run.count;
    } else {
      runs.push_back(run);
    }
  }
};

// The operands of one microkernel call, which computes c[r][v] = addend[r][v] + the sum over
// `terms` of a[r][a_offset] * b[b_offset + b_vector_offsets[v]].
template <class T>
struct tile_t {
  const terms_t* terms;
  rows_t<const T> a;
  const T* b;
  vector_offsets_t b_vector_offsets;
  rows_t<const T> addend;  // omitted if its data is null
  rows_t<T> c;
  vector_offsets_t c_vector_offsets;           // also applies to the addend
  std::span<const T* const> prefetch_lines{};  // prefetched during the computation
};

// The microkernels of one instruction set.
template <class T>
struct microkernel_t {
  using function_t = void (*)(const tile_t<T>&);

  size_t lanes, tile_rows;
  // Indexed by [rows - 1][vectors - 1], and null if the tile exceeds the registers. Each element of
  // a is broadcast to all lanes.
  std::array<std::array<function_t, wide_tile_vectors>, max_tile_rows> broadcast;
  // Indexed by rows - 1, with tile_vectors vectors. a holds vectors, which multiply b lane by lane.
  std::array<function_t, max_tile_rows> lanewise;
};

// Returns the microkernels of the selected instruction set.
template <class T>
const microkernel_t<T>& microkernel();

}  // namespace layerprof
