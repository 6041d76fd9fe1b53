#include "harness/check/numbers.hpp"

#include <algorithm>
#include <bit>

#include "layers/random.hpp"

namespace layerprof {
namespace {

// Signalling NaNs. Converting one to the other type preserves its payload.
constexpr std::uint32_t float_poison = 0xffa5a5a5, float_quiet_bit = 1U << 22;
constexpr std::uint64_t double_poison = 0xfff4b4b4a0000000, double_quiet_bit = 1ULL << 51;

std::uint64_t read_bits(const buffer_t& buffer, const void* data, size_t index) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t bits = 0;
  const size_t bytes = buffer.scalar_type.bytes;
  std::memcpy(&bits, static_cast<const char*>(data) + index * bytes, std::min(bytes, sizeof(bits)));
  return bits;
}

// Returns the bits of the poison NaN, or 0 if the buffer's type is poisoned with a byte pattern.
std::uint64_t get_poison_nan(const buffer_t& buffer) {
  if (buffer.scalar_type.kind != scalar_type_t::floating_point ||
      buffer.scalar_type.bytes > sizeof(double))
    return 0;
  return buffer.scalar_type.bytes == sizeof(float) ? float_poison : double_poison;
}

// Decodes IEEE 754 binary16: a sign bit, 5 exponent bits with a bias of 15, and 10 fraction bits.
float decode_float16(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 1023);
  const float sign = (bits >> 15) == 0 ? 1 : -1;
  if (exponent == 31) return fraction == 0 ? sign * INFINITY : NAN;
  return sign * std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
}

}  // namespace

long double read_scalar(const buffer_t& buffer, const void* data, size_t index) {
  const std::uint64_t bits = read_bits(buffer, data, index);
  if (buffer.scalar_type.kind == scalar_type_t::unsigned_integer) return bits;
  if (buffer.scalar_type.kind == scalar_type_t::signed_integer) {
    const size_t padding_bits = 64 - 8 * buffer.scalar_type.bytes;
    return static_cast<std::int64_t>(bits << padding_bits) >> padding_bits;
  }
  if (buffer.scalar_type.kind == scalar_type_t::float16) return decode_float16(bits);
  if (buffer.scalar_type.kind == scalar_type_t::bfloat16) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  }
  long double value = NAN;
  visit_floats(buffer, const_cast<void*>(data), [&](auto values) { value = values[index]; });
  return value;
}

double get_epsilon(const buffer_t& buffer) {
  double epsilon = 0;
  visit_floats(buffer, nullptr, [&]<class T>(std::span<T>) {
    epsilon = static_cast<double>(std::numeric_limits<T>::epsilon());
  });
  return epsilon;
}

double compute_max_magnitude(const buffer_t& buffer) {
  double max_magnitude = 0;
  visit_floats(buffer, buffer.data, [&](auto values) {
    for (const auto value : values) {
      if (std::isfinite(value))
        max_magnitude = std::max(max_magnitude, static_cast<double>(std::abs(value)));
    }
  });
  return max_magnitude;
}

double compute_median_magnitude(const buffer_t& buffer) {
  constexpr size_t sample_size = 1024;
  std::vector<double> sample;
  for (size_t k = 0; k < std::min(sample_size, buffer.scalar_count()); ++k) {
    const size_t index =
        buffer.scalar_count() <= sample_size ? k : (random_bits(k) >> 8) % buffer.scalar_count();
    const auto value = static_cast<double>(read_scalar(buffer, buffer.data, index));
    if (std::isnormal(value)) sample.push_back(std::abs(value));
  }
  std::ranges::sort(sample);
  return sample.empty() ? 0 : sample[(sample.size() - 1) / 2];
}

bool has_only_integral_values(const buffer_t& buffer) {
  bool is_integral = true;
  visit_floats(buffer, buffer.data, [&](auto values) {
    // Above this magnitude nearly every value is integral, whether or not it is an index.
    const double max_integral = 0.25 / get_epsilon(buffer);
    is_integral = std::ranges::all_of(values, [&](auto value) {
      return value == std::trunc(value) && std::abs(value) < max_integral;
    });
  });
  return is_integral;
}

// XORs the low mantissa bits with a hash of the higher bits. The higher bits do not change, so the
// operation is its own inverse.
void toggle_noise(const buffer_t& buffer, double relative_size, std::uint64_t seed) {
  visit_floats(buffer, buffer.data, [&]<class T>(std::span<T> values) {
    if constexpr (sizeof(T) <= sizeof(double)) {
      using bits_t = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
      const int noise_bits =
          std::clamp(std::ilogb(relative_size / std::numeric_limits<T>::epsilon()) + 1, 1, 20);
      const std::uint64_t start = random_bits(seed);
      for (T& value : values) {
        if (!std::isnormal(value)) continue;
        const auto bits = std::bit_cast<bits_t>(value);
        const auto flips =
            static_cast<bits_t>(random_bits(start + (bits >> noise_bits)) >> (64 - noise_bits));
        value = std::bit_cast<T>(static_cast<bits_t>(bits ^ flips));
      }
    }
  });
}

void poison_t::fill(const buffer_t& buffer) const {
  if (get_poison_nan(buffer) == float_poison) {
    std::fill_n(static_cast<std::uint32_t*>(buffer.data), buffer.scalar_count(), float_poison);
  } else if (get_poison_nan(buffer) == double_poison) {
    std::fill_n(static_cast<std::uint64_t*>(buffer.data), buffer.scalar_count(), double_poison);
  } else if (buffer.bytes() != 0) {
    std::memset(buffer.data, byte_, buffer.bytes());
  }
}

bool poison_t::is_present_at(const buffer_t& buffer, const void* data, size_t index) const {
  if (get_poison_nan(buffer) != 0) return read_bits(buffer, data, index) == get_poison_nan(buffer);
  const auto* bytes = static_cast<const unsigned char*>(data) + index * buffer.scalar_type.bytes;
  return std::all_of(bytes, bytes + buffer.scalar_type.bytes,
                     [&](auto byte) { return byte == byte_; });
}

bool poison_t::has_propagated_to(const buffer_t& buffer, const void* data, size_t index) {
  const std::uint64_t quiet_bit =
      get_poison_nan(buffer) == float_poison ? float_quiet_bit : double_quiet_bit;
  const std::uint64_t sign_bit = 1ULL
                                 << (8 * std::min(buffer.scalar_type.bytes, sizeof(double)) - 1);
  return get_poison_nan(buffer) != 0 &&
         (read_bits(buffer, data, index) | sign_bit) == (get_poison_nan(buffer) | quiet_bit);
}

}  // namespace layerprof
