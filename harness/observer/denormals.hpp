#pragma once

// x86 records in each thread's MXCSR whether an operand was denormal, and can flush denormals to
// zero. Other processors have no such flag, and compute with denormals at full speed.

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace layerprof::observer {

#ifdef __x86_64__
constexpr unsigned denormal_operand = 0x2, flush_to_zero = 0x8040;

// The calling thread's denormal flag, which fetestexcept does not expose.
inline bool has_denormal_flag() {
  return (_mm_getcsr() & denormal_operand) != 0;
}

inline bool take_denormal_flag() {
  const bool was_set = has_denormal_flag();
  if (was_set) _mm_setcsr(_mm_getcsr() & ~denormal_operand);
  return was_set;
}

inline void flush_denormals() {
  if ((_mm_getcsr() & flush_to_zero) != flush_to_zero) _mm_setcsr(_mm_getcsr() | flush_to_zero);
}
#else
inline bool has_denormal_flag() {
  return false;
}
inline bool take_denormal_flag() {
  return false;
}
inline void flush_denormals() {}
#endif

}  // namespace layerprof::observer
