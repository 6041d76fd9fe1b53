#pragma once

#include "layers/tensor.hpp"

namespace layerprof {

// A scratch buffer that is reused across calls to avoid page faults. Its contents are not preserved
// between calls. Declare it thread_local.
template <class T>
class scratch_t {
 public:
  T* get(size_t count) {
    if (count > memory_.size()) memory_ = tensor_t<T>({count});
    return memory_.data();
  }

 private:
  tensor_t<T> memory_;
};

}  // namespace layerprof
