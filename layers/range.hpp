#pragma once

#include <algorithm>
#include <cstddef>

namespace layerprof {

using std::size_t;

// `count` / `unit`, rounded up.
constexpr size_t divide_up(size_t count, size_t unit) {
  return count / unit + (count % unit != 0 ? 1 : 0);
}

// `count` rounded up to a multiple of `unit`.
constexpr size_t round_up(size_t count, size_t unit) {
  return divide_up(count, unit) * unit;
}

// Splits `count` into the fewest equal chunks of at most `max_length`, and returns the chunk
// length. If there are several chunks, it is rounded up to a multiple of `unit`.
constexpr size_t balanced_length(size_t count, size_t max_length, size_t unit = 1) {
  return count <= max_length ? count
                             : round_up(divide_up(count, divide_up(count, max_length)), unit);
}

// Elements per cache line. Partitioning at multiples of it avoids false sharing and partial
// vectors.
template <class T>
constexpr size_t line_elements = 64 / sizeof(T);

// The half-open interval of indices [begin, end).
struct range_t {
  size_t begin = 0, end = 0;

  size_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }

  // Returns up to `length` indices from `start`, clipped to `end`.
  range_t tile(size_t start, size_t length) const {
    return {start, start + std::min(length, end - start)};
  }

  // Returns part `index` of `parts` nearly equal parts, split at multiples of `unit`. It may be
  // empty.
  range_t part(size_t index, size_t parts, size_t unit = 1) const {
    if (parts == 1) return *this;
    const size_t units = divide_up(size(), unit);
    const auto boundary = [&](size_t i) { return std::min(end, begin + units * i / parts * unit); };
    return {boundary(index), boundary(index + 1)};
  }
};

// A rectangular block of a matrix.
struct block_t {
  range_t rows, columns;

  bool empty() const { return rows.empty() || columns.empty(); }
};

// The range [0, count).
inline range_t all(size_t count) {
  return {0, count};
}

// The range that contains only `index`.
inline range_t only(size_t index) {
  return {index, index + 1};
}

}  // namespace layerprof
