#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace layerprof {

// An unbounded array of value-initialized T, which allocates chunks on first access. Large chunks
// are faster; small chunks waste less memory when each thread accesses short slices of rows.
template <class T, std::size_t chunk_size = 1024>
class sparse_array_t {
 public:
  [[gnu::always_inline]] T& operator[](std::size_t index) {
    const std::size_t chunk = index / chunk_size;
    if (chunk >= chunk_count_ || !chunks_[chunk]) [[unlikely]]
      add_chunk(chunk);
    return (*chunks_[chunk])[index % chunk_size];
  }

  // Returns nullptr if the element's chunk has not been allocated.
  [[gnu::always_inline]] T* find(std::size_t index) {
    const std::size_t chunk = index / chunk_size;
    return chunk < chunk_count_ && chunks_[chunk] ? &(*chunks_[chunk])[index % chunk_size]
                                                  : nullptr;
  }

  // Calls visit(index, element) for every element of every allocated chunk, in index order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::size_t chunk = 0; chunk < chunk_count_; ++chunk) {
      if (!chunks_[chunk]) continue;
      for (std::size_t k = 0; k < chunk_size; ++k)
        visit(chunk * chunk_size + k, (*chunks_[chunk])[k]);
    }
  }

 private:
  using chunk_t = std::array<T, chunk_size>;

  [[gnu::noinline]] void add_chunk(std::size_t chunk) {
    if (chunk >= chunk_count_) chunks_.resize(chunk_count_ = chunk + 1 + chunk / 8);
    chunks_[chunk] = std::make_unique<chunk_t>();
  }

  std::vector<std::unique_ptr<chunk_t>> chunks_;
  std::size_t chunk_count_ = 0;
};

template <class T>
using small_chunk_array_t = sparse_array_t<T, 64>;

}  // namespace layerprof
