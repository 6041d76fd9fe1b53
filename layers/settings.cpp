#include "layers/settings.hpp"

#include <charconv>
#include <stdexcept>

namespace layerprof {
namespace {

template <class Number>
Number parse(std::string_view name, const std::string& text, const char* expected) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) {
    throw std::invalid_argument(std::string(name) + " = " + text + " is not " + expected);
  }
  return number;
}

}  // namespace

const std::string& settings_t::text(std::string_view name) const {
  const auto entry = values.find(name);
  if (entry == values.end()) throw std::invalid_argument(std::string(name) + " is missing");
  return entry->second;
}

std::size_t settings_t::count(std::string_view name) const {
  return parse<std::size_t>(name, text(name), "a whole number, 0 or more");
}

double settings_t::number(std::string_view name) const {
  return parse<double>(name, text(name), "a number");
}

bool settings_t::selects_alternative(std::string_view name, const char* alternative,
                                     const char* fallback) const {
  const std::string value = text(name, fallback);
  if (value != fallback && value != alternative) {
    throw std::invalid_argument(std::string(name) + " = " + value + " is neither " + fallback +
                                " nor " + alternative);
  }
  return value == alternative;
}

std::size_t settings_t::positive(std::string_view name) const {
  const std::size_t value = count(name);
  if (value == 0) throw std::invalid_argument(std::string(name) + " must be 1 or more, not 0");
  return value;
}

}  // namespace layerprof
