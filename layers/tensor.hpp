#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "layers/shape.hpp"

namespace layerprof {

// A dense row-major array with up to four axes.
//
// A tensor owns its elements, borrows them, or is unallocated and has only a shape. It can be moved
// but not copied. As with std::span, a const tensor gives mutable access to its elements. Indices
// are not checked.
template <class T>
class tensor_t {
 public:
  tensor_t() = default;
  // Allocates zero-filled memory for `shape`.
  explicit tensor_t(const shape_t& shape) : shape_(shape) { allocate(); }

  // Returns a tensor without memory, so that a model's size is known before it is allocated.
  static tensor_t unallocated(const shape_t& shape) {
    tensor_t tensor;
    tensor.shape_ = shape;
    return tensor;
  }

  // Allocates zero-filled memory, unless the tensor already owns or borrows some. It is aligned to
  // a cache line, or to a huge page for large tensors, whose pages are committed on first access.
  // Throws std::bad_alloc.
  void allocate() {
    if (data_ != nullptr || size() == 0) return;
    const size_t alignment = bytes() >= huge_page ? huge_page : cache_line;
    size_t space = bytes() + alignment;
    owned_.reset(std::calloc(space, 1));
    void* start = owned_.get();
    if (start == nullptr) throw std::bad_alloc();
    data_ = static_cast<T*>(std::align(alignment, bytes(), start, space));
    if (alignment == huge_page) madvise(data_, bytes(), MADV_HUGEPAGE);
  }

  // Frees any owned memory and uses the size() values at `elements`, which must outlive their use.
  void borrow(T* elements) {
    owned_.reset();
    data_ = elements;
  }

  // Sets all elements to zero.
  void clear() { std::memset(data_, 0, bytes()); }

  const shape_t& shape() const { return shape_; }
  // The number of elements.
  size_t size() const { return shape_.size(); }
  size_t bytes() const { return size() * sizeof(T); }

  T* data() const { return data_; }
  // The first element at index `r` of the outermost axis.
  T* row(size_t r) const { return data_ + r * shape_.row_size(); }
  // The element at flat index `i`.
  T& operator[](size_t i) const { return data_[i]; }
  // The element at flat index `i` within row `r`.
  T& operator()(size_t r, size_t i) const { return row(r)[i]; }
  // An element of a four-axis tensor, such as a batch of images.
  T& operator()(size_t b, size_t y, size_t x, size_t z) const {
    return row(b)[(y * shape_[2] + x) * shape_[3] + z];
  }

 private:
  static constexpr size_t cache_line = 64;
  static constexpr size_t huge_page = size_t{2} << 20;

  struct free_t {
    void operator()(void* memory) const { std::free(memory); }
  };

  shape_t shape_;
  T* data_ = nullptr;
  std::unique_ptr<void, free_t> owned_;
};

}  // namespace layerprof
