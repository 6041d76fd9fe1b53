#pragma once

// Conversions between NumPy arrays and tensor memory. Every function here requires the GIL.

#include <pybind11/numpy.h>

#include <algorithm>
#include <stdexcept>

#include "layers/tensor.hpp"

namespace layerprof {

namespace py = pybind11;

// Python's str(value).
inline std::string to_string(py::handle value) {
  return py::str(value);
}

// Converts `value` to an array. `name` is the argument's name in error messages.
inline py::array as_array(py::handle value, const char* name) {
  if (py::isinstance<py::array>(value)) return py::reinterpret_borrow<py::array>(value);
  if (py::array converted = py::array::ensure(value)) return converted;
  throw std::invalid_argument(std::string(name) + " must be an array, not this " +
                              to_string(py::type::handle_of(value).attr("__name__")));
}

template <class T>
void check_dtype(const py::array& array, const char* name) {
  if (py::isinstance<py::array_t<T>>(array)) return;
  const std::string expected = to_string(py::dtype::of<T>());
  throw std::invalid_argument(std::string(name) + " has dtype " + to_string(array.dtype()) +
                              ", but must have " + expected + "; convert it with .astype('" +
                              expected + "')");
}

// Whether check_shape accepts any extent on the batch axis.
enum class batch_t { any, same };

inline void check_shape(const py::array& array, const char* name, const shape_t& shape,
                        batch_t batch = batch_t::same) {
  const size_t first = batch == batch_t::any ? 1 : 0;
  if (std::cmp_equal(array.ndim(), shape.rank()) &&
      std::ranges::equal(std::span(array.shape(), shape.rank()).subspan(first),
                         shape.extents().subspan(first))) {
    return;
  }
  std::string expected = shape.text();
  if (shape.rank() == 1) expected.insert(expected.size() - 1, ",");
  if (batch == batch_t::any) expected.replace(1, expected.find(',') - 1, "batch");
  throw std::invalid_argument(std::string(name) + " has shape " + to_string(array.attr("shape")) +
                              ", but must have " + expected);
}

template <class T>
T* get_elements(const py::array& array) {
  return static_cast<T*>(const_cast<void*>(array.data()));
}

template <class T>
bool is_dense(const py::array& array) {
  return (array.flags() & py::array::c_style) != 0 &&
         reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0;
}

// Validates the dtype and shape of `value`. Returns it without a copy if it is C-contiguous and
// aligned, and a contiguous copy otherwise.
template <class T>
py::array get_input_array(py::handle value, const char* name, const shape_t& shape,
                          batch_t batch = batch_t::same) {
  py::array array = as_array(value, name);
  check_dtype<T>(array, name);
  // Another thread may reshape the original while NumPy copies it, so check what is returned.
  check_shape(array, name, shape, batch);
  if (!is_dense<T>(array)) array = array.attr("copy")("C");
  check_shape(array, name, shape, batch);
  return array;
}

// Returns an array that aliases `elements` and holds a reference to `owner`.
template <class T>
py::array make_view(T* elements, const shape_t& shape, py::handle owner) {
  return py::array(py::dtype::of<T>(), shape.extents(), elements, owner);
}

// Returns an uninitialized array that is aligned to a cache line, like a tensor. NumPy's default
// alignment would split vector accesses across cache lines.
template <class T>
py::array allocate_array(const shape_t& shape) {
  constexpr size_t cache_line_bytes = 64;
  size_t space = shape.size() * sizeof(T) + cache_line_bytes;
  py::array_t<T> memory(static_cast<py::ssize_t>(space / sizeof(T)));
  void* start = memory.mutable_data();
  return make_view(
      static_cast<T*>(std::align(cache_line_bytes, space - cache_line_bytes, start, space)), shape,
      memory);
}

// Validates and returns the caller's `out` argument, or allocates an array if it is None.
template <class T>
py::array get_output_array(py::handle out, const shape_t& shape) {
  if (out.is_none()) return allocate_array<T>(shape);
  if (!py::isinstance<py::array>(out)) throw std::invalid_argument("out must be a NumPy array");
  auto array = py::reinterpret_borrow<py::array>(out);
  check_dtype<T>(array, "out");
  check_shape(array, "out", shape);
  if (!array.writeable() || !is_dense<T>(array)) {
    throw std::invalid_argument("out must be writable, aligned and C-contiguous");
  }
  return array;
}

// Makes `tensor` borrow an array's memory for the lifetime of the guard.
template <class T>
class borrow_guard_t {
 public:
  borrow_guard_t(tensor_t<T>& tensor, T* elements) : tensor_(tensor) { tensor.borrow(elements); }
  borrow_guard_t(tensor_t<T>& tensor, const py::array& array)
      : borrow_guard_t(tensor, get_elements<T>(array)) {}
  borrow_guard_t(const borrow_guard_t&) = delete;
  borrow_guard_t& operator=(const borrow_guard_t&) = delete;
  ~borrow_guard_t() { tensor_.borrow(nullptr); }

 private:
  tensor_t<T>& tensor_;
};

}  // namespace layerprof
