#pragma once

// The machine's peak compute and bandwidth, for the current OpenMP team and instruction set
// (isa.hpp). Each is the best of short samples taken for about `seconds`; there is at least one
// sample.

#include <cstddef>
#include <span>

namespace layerprof {

// Returns floating-point operations per second on operands that stay in registers.
double measure_peak_flops(bool single_precision, double seconds);

// Returns bytes read per second from a new buffer of size `bytes`, partitioned among the threads.
double measure_peak_bandwidth(std::size_t bytes, double seconds);

// Returns bytes read per second from existing `buffers`, each partitioned among the threads.
double measure_peak_bandwidth(std::span<const std::span<const std::byte>> buffers, double seconds);

}  // namespace layerprof
