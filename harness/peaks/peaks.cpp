#include "harness/peaks/peaks.hpp"

#include <omp.h>

#include "layers/range.hpp"
#include "layers/simd/targets.hpp"
#include "layers/tensor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "harness/peaks/peaks.cpp"
#include <hwy/foreach_target.h>

#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

template <class D>
HWY_INLINE void prevent_elimination(D d, hn::Vec<D> result) {
  [[maybe_unused]] volatile const auto sink = hn::GetLane(hn::SumOfLanes(d, result));
}

// Returns the number of floating-point operations executed.
template <class T>
size_t multiply_in_registers() {
  constexpr size_t chains = 12;  // independent sums: more than FMA latency times FMA units
  constexpr size_t length = 400'000;
  const full_t<T> d;
  volatile const T opaque_half = 0.5;
  const auto half = hn::Set(d, opaque_half);
  hn::Vec<full_t<T>> sums[chains];
  for (auto& sum : sums) sum = hn::Set(d, opaque_half);
  for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
#pragma GCC unroll 12
  for (const auto& sum : sums) prevent_elimination(d, sum);
  return 2 * chains * length * lanes<T>;
}

// Returns the number of bytes read, which excludes a short tail. Four streams are faster than one
// or eight.
inline size_t read_once(std::span<const std::byte> buffer) {
  using word_t = std::uint64_t;
  constexpr size_t streams = 4;
  const full_t<word_t> d;
  const auto* words = reinterpret_cast<const word_t*>(buffer.data());
  const size_t length = buffer.size() / sizeof(word_t) / streams / line<word_t> * line<word_t>;
  auto bits = hn::Zero(d);
  for (size_t i = 0; i < length; i += lanes<word_t>) {
    const auto load = [&](size_t stream)
                          HWY_ATTR { return hn::LoadU(d, words + stream * length + i); };
    bits = hn::Xor(bits, hn::Or(hn::Or(load(0), load(1)), hn::Or(load(2), load(3))));
  }
  prevent_elimination(d, bits);
  return streams * length * sizeof(word_t);
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof {
namespace {

// Returns the highest rate of work per second. Every thread calls work(), which returns the amount
// that it completed.
template <class Work>
double measure_best_rate(double seconds, const Work& work) {
  const double deadline = omp_get_wtime() + seconds;
  double best = 0;
  do {
    const double start = omp_get_wtime();
    size_t work_done = 0;
#pragma omp parallel reduction(+ : work_done)
    work_done += work();
    best = std::max(best, static_cast<double>(work_done) / (omp_get_wtime() - start));
  } while (omp_get_wtime() < deadline);
  return best;
}

template <class Byte>
std::span<Byte> get_thread_slice(std::span<Byte> buffer) {
  const range_t part = all(buffer.size()).part(omp_get_thread_num(), omp_get_num_threads(), 64);
  return buffer.subspan(part.begin, part.size());
}

}  // namespace

double measure_peak_flops(bool single_precision, double seconds) {
  return measure_best_rate(seconds, single_precision
                                        ? LAYERPROF_DISPATCH(multiply_in_registers<float>)
                                        : LAYERPROF_DISPATCH(multiply_in_registers<double>));
}

double measure_peak_bandwidth(std::span<const std::span<const std::byte>> buffers, double seconds) {
  constexpr size_t sample_bytes = 32 << 20;  // large enough to amortize the fork of the region
  size_t bytes = 1;
  for (const auto buffer : buffers) bytes += buffer.size();
  const size_t passes = divide_up(sample_bytes, bytes);
  const auto read = LAYERPROF_DISPATCH(read_once);
  return measure_best_rate(seconds, [&] {
    std::vector<std::span<const std::byte>> parts;
    for (const auto buffer : buffers) parts.push_back(get_thread_slice(buffer));
    size_t work_done = 0;
    for (size_t pass = 0; pass < passes; ++pass) {
      for (const auto part : parts) work_done += read(part);
    }
    return work_done;
  });
}

double measure_peak_bandwidth(size_t bytes, double seconds) {
  const tensor_t<std::byte> memory({bytes});
  const std::span<std::byte> buffer(memory.data(), bytes);
  // Unwritten pages all map to the zero page, so the buffer is filled. A single thread fills it, as
  // in a workload's set-up, so the pages are allocated on the same NUMA node.
  std::ranges::fill(buffer, std::byte{1});
  const std::span<const std::byte> buffers[] = {buffer};
  return measure_peak_bandwidth(buffers, seconds);
}

}  // namespace layerprof
#endif
