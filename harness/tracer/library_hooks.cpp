// Hooks for library functions that access a kernel's memory and are too common to leave
// unsupported.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>

#include "harness/tracer/hooks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
namespace layerprof {
namespace {

// Records reads of both operands, up to and including the first byte that differs.
[[gnu::always_inline]] inline void record_comparison(const void* a, const void* b,
                                                     size_t max_bytes) {
  const auto* first = static_cast<const char*>(a);
  const size_t equal_bytes =
      std::mismatch(first, first + max_bytes, static_cast<const char*>(b)).first - first;
  for (const void* pointer : {a, b})
    record_access(pointer, std::min(equal_bytes + 1, max_bytes), access_kind_t::read);
}

}  // namespace

HOOK int __wrap_memcmp(const void* a, const void* b, size_t bytes) {
  record_comparison(a, b, bytes);
  return std::memcmp(a, b, bytes);
}

HOOK int __wrap_strcmp(const char* a, const char* b) {
  record_comparison(a, b, std::strlen(a) + 1);
  return std::strcmp(a, b);
}

HOOK int __wrap_strncmp(const char* a, const char* b, size_t max_bytes) {
  record_comparison(a, b, std::min(strnlen(a, max_bytes) + 1, max_bytes));
  return std::strncmp(a, b, max_bytes);
}

HOOK size_t __wrap_strlen(const char* text) {
  const size_t length = std::strlen(text);
  record_access(text, length + 1, access_kind_t::read);
  return length;
}

HOOK const void* __wrap_memchr(const char* text, int character, size_t bytes) {
  const auto* match = static_cast<const char*>(std::memchr(text, character, bytes));
  record_access(text, match != nullptr ? match - text + 1 : bytes, access_kind_t::read);
  return match;
}

// The implementation of std::hash.
HOOK size_t __wrap__ZSt11_Hash_bytesPKvmm(const void* key, size_t bytes, size_t seed) {
  record_access(key, bytes, access_kind_t::read);
  return std::_Hash_bytes(key, bytes, seed);
}

// Called when a kernel parses a number from its `params`.
HOOK std::from_chars_result __wrap__ZSt10from_charsPKcS0_RdSt12chars_format(
    const char* first, const char* last, double& value, std::chars_format format) {
  const std::from_chars_result result = std::from_chars(first, last, value, format);
  const auto instruction = reinterpret_cast<pointer_t>(__builtin_return_address(0));
  record_access_at(instruction - 1, first, result.ptr - first, access_kind_t::read);
  record_access_at(instruction, &value, sizeof(value), access_kind_t::write);
  return result;
}

// The libm functions that return a result through a pointer.
#define SINE_AND_COSINE(hook, real, T)                                                         \
  HOOK void hook(T angle, T* sine, T* cosine) {                                                \
    for (T* pointer : {sine, cosine}) record_access(pointer, sizeof(T), access_kind_t::write); \
    real(angle, sine, cosine);                                                                 \
  }
#define SPLIT(hook, real, T, Part)                           \
  HOOK T hook(T value, Part* part) {                         \
    record_access(part, sizeof(Part), access_kind_t::write); \
    return real(value, part);                                \
  }

SINE_AND_COSINE(__wrap_sincos, sincos, double)
SINE_AND_COSINE(__wrap_sincosf, sincosf, float)
SPLIT(__wrap_frexp, frexp, double, int)
SPLIT(__wrap_frexpf, frexpf, float, int)
SPLIT(__wrap_modf, modf, double, double)
SPLIT(__wrap_modff, modff, float, float)

}  // namespace layerprof
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
