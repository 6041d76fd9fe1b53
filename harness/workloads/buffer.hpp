#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "layers/tensor.hpp"

namespace layerprof {

// How a call uses a buffer, which determines how the buffer is checked.
enum class use_t {
  read,     // an input, which must not be modified
  write,    // an output with unspecified initial contents; compared with the reference
  update,   // an input and output; compared, and restored before the next call
  scratch,  // temporary storage; named in traces, but never checked
};

template <class T>
concept complex_like =
    requires(T value, typename T::value_type component) { component = value.imag(); };

template <class T>
concept array_like = requires(T value, typename T::value_type component) { value.fill(component); };

#ifdef __FLT16_MAX__
template <class T>
concept ieee_half = std::is_same_v<T, _Float16>;
#else
template <class T>
concept ieee_half = false;
#endif

// The type of the scalars that the checker compares. Opaque scalars are compared bytewise.
struct scalar_type_t {
  // `floating_point` is float, double or long double.
  enum { floating_point, signed_integer, unsigned_integer, opaque, float16, bfloat16 } kind;
  size_t bytes;

  constexpr bool is_half_precision() const { return kind == float16 || kind == bfloat16; }

  template <class T>
  static constexpr scalar_type_t from_type() {
    if constexpr (ieee_half<T>) {
      return {float16, sizeof(T)};
    } else if constexpr (std::is_floating_point_v<T>) {
      return {sizeof(T) == 2 ? bfloat16 : floating_point, sizeof(T)};
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
      return {std::is_signed_v<T> ? signed_integer : unsigned_integer, sizeof(T)};
    } else if constexpr (complex_like<T> || array_like<T>) {
      return from_type<typename T::value_type>();
    } else {
      // A two-byte class is most likely a half-precision float, whose adjacent values differ by 1
      // when read as integers.
      return {sizeof(T) == 2 ? unsigned_integer : opaque, sizeof(T)};
    }
  }
};

// A non-owning view of a workload's memory, with the name that checks and traces report. It can be
// constructed from a tensor_t, a std::vector, or a pointer and an element count.
struct buffer_t {
  std::string name;
  use_t use;
  void* data;
  std::vector<size_t> extents;  // the shape, used to format element indices
  size_t count;                 // the number of elements
  size_t element_bytes;
  // A complex or array element consists of several scalars.
  scalar_type_t scalar_type;

  template <class T>
  buffer_t(std::string_view name, use_t use, const tensor_t<T>& tensor)
      : buffer_t(name, use, tensor.data(), tensor.size()) {
    extents.assign(tensor.shape().extents().begin(), tensor.shape().extents().end());
  }

  template <class T>
  buffer_t(std::string_view name, use_t use, std::vector<T>& elements)
      : buffer_t(name, use, elements.data(), elements.size()) {}

  template <class T>
  buffer_t(std::string_view name, use_t use, T* elements, size_t count)
      : name(name),
        use(use),
        data(elements),
        extents{count},
        count(count),
        element_bytes(sizeof(T)),
        scalar_type(scalar_type_t::from_type<T>()) {}

  size_t bytes() const { return count * element_bytes; }
  size_t scalar_count() const { return bytes() / scalar_type.bytes; }
  // Whether the checker compares this buffer with the reference's.
  bool is_result() const { return use == use_t::write || use == use_t::update; }
};

}  // namespace layerprof
