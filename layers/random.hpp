#pragma once

#include <cstddef>
#include <cstdint>

namespace layerprof {

// Fills `count` elements with non-zero pseudorandom values in (-bound, bound). Each value depends
// only on `seed` and its index, so it is the same on every machine.
template <class T>
void fill_uniform(T* elements, std::size_t count, std::uint64_t seed, double bound);

// Returns a 64-bit hash of `seed`. Consecutive seeds give uncorrelated results.
std::uint64_t random_bits(std::uint64_t seed);

}  // namespace layerprof
