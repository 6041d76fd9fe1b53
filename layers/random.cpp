#include "layers/random.hpp"

namespace layerprof {
namespace {

// A bit mixer: multiplications propagate low bits upwards, and shifts propagate high bits
// downwards.
std::uint64_t scramble(std::uint64_t bits) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  bits *= golden_ratio;
  bits = (bits ^ (bits >> 32)) * golden_ratio;
  return (bits ^ (bits >> 29)) * golden_ratio;
}

}  // namespace

std::uint64_t random_bits(std::uint64_t seed) {
  return scramble(seed + 1);
}

template <class T>
void fill_uniform(T* elements, std::size_t count, std::uint64_t seed, double bound) {
  const std::uint64_t start = random_bits(seed);
  const double scale = bound * 0x1p-63;
  for (std::size_t i = 0; i < count; ++i) {
    const auto odd = static_cast<std::int64_t>(scramble(start + i) | 1);
    elements[i] = static_cast<T>(static_cast<double>(odd) * scale);
  }
}

template void fill_uniform(float*, std::size_t, std::uint64_t, double);
template void fill_uniform(double*, std::size_t, std::uint64_t, double);

}  // namespace layerprof
