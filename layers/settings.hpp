#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace layerprof {

// Named values from a config: a layer's options, or the parameters that a sweep passes to a
// variant.
//
// Values are stored as strings and parsed on each access, so read them outside hot loops. An
// accessor throws std::invalid_argument if the value does not parse, or if it is missing and there
// is no `fallback`. An exception must not leave a parallel region, so read values before entering
// one.
struct settings_t {
  std::map<std::string, std::string, std::less<>> values;

  bool has(std::string_view name) const { return values.contains(name); }
  // The value as a string.
  const std::string& text(std::string_view name) const;
  // The value as a non-negative integer.
  std::size_t count(std::string_view name) const;
  // The value as a floating-point number.
  double number(std::string_view name) const;

  // These overloads return `fallback` if `name` is missing.
  std::string text(std::string_view name, const std::string& fallback) const {
    return has(name) ? text(name) : fallback;
  }
  std::size_t count(std::string_view name, std::size_t fallback) const {
    return has(name) ? count(name) : fallback;
  }
  double number(std::string_view name, double fallback) const {
    return has(name) ? number(name) : fallback;
  }
  // For a setting with two valid values: whether it is `alternative` rather than `fallback`.
  bool selects_alternative(std::string_view name, const char* alternative,
                           const char* fallback) const;
  // The value as an integer of at least 1, such as a tile size.
  std::size_t positive(std::string_view name) const;
  std::size_t positive(std::string_view name, std::size_t fallback) const {
    return has(name) ? positive(name) : fallback;
  }

  bool operator==(const settings_t&) const = default;
};

}  // namespace layerprof
