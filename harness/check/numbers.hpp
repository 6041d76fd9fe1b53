#pragma once

// Numeric access to a buffer's memory. It is compiled once, into the worker, because a kernel's
// -ffast-math would disable the tests for NaN.

#include <cstdint>
#include <span>

#include "harness/workloads/buffer.hpp"

namespace layerprof {

// Calls visit(span) with the scalars at `data` if the buffer's type is floating-point.
template <class Visit>
void visit_floats(const buffer_t& buffer, void* data, Visit visit) {
  if (buffer.scalar_type.kind != scalar_type_t::floating_point) return;
  const auto visit_as = [&]<class T>(T) {
    visit(std::span(static_cast<T*>(data), buffer.scalar_count()));
  };
  if (buffer.scalar_type.bytes == sizeof(float)) return visit_as(float{});
  if (buffer.scalar_type.bytes == sizeof(double)) return visit_as(double{});
  visit_as(0.0L);
}

// Returns scalar `index` of `data`, which has the buffer's type, or NaN if that type is opaque.
long double read_scalar(const buffer_t& buffer, const void* data, size_t index);

// Returns the machine epsilon of the buffer's type, or 0 if it is not floating-point.
double get_epsilon(const buffer_t& buffer);

// These consider the finite, nonzero values, and return 0 if there are none. The median is
// estimated from a sample.
double compute_max_magnitude(const buffer_t& buffer);
double compute_median_magnitude(const buffer_t& buffer);

// Returns whether every floating-point value is an integer, as indices and labels are.
bool has_only_integral_values(const buffer_t& buffer);

// Perturbs each floating-point value by a relative error of up to about `relative_size`. A second
// call with the same arguments restores the values. Equal values stay equal, so a symmetric matrix
// stays symmetric.
void toggle_noise(const buffer_t& buffer, double relative_size, std::uint64_t seed);

// The value that fills an output buffer before a checked call. For floating-point types it is a
// signalling NaN, which any arithmetic turns into a quiet NaN, so an element that was never written
// can be distinguished from one that was accumulated into.
class poison_t {
 public:
  explicit poison_t(bool is_later_call) : byte_(is_later_call ? 0x5a : 0xa5) {}

  void fill(const buffer_t& buffer) const;
  bool is_present_at(const buffer_t& buffer, const void* data, size_t index) const;
  // Returns whether scalar `index` is a NaN that was computed from the poison value.
  static bool has_propagated_to(const buffer_t& buffer, const void* data, size_t index);

 private:
  unsigned char byte_;
};

}  // namespace layerprof
