#pragma once

// Seeded random layers for the tests.

#include <random>
#include <sstream>

#include "layers/make_layer.hpp"

namespace layerprof {

// Parses a layer spec from text such as "type=fc outputs=3".
inline settings_t parse_spec(const std::string& text) {
  settings_t spec;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    spec.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return spec;
}

inline std::string format_option(const std::string& name, size_t value) {
  return " " + name + "=" + std::to_string(value);
}

struct sample_t {
  std::string spec;
  shape_t in_shape;

  template <class T>
  std::unique_ptr<layer_t<T>> build() const {
    auto layer = make_layer<T>(parse_spec(spec), in_shape);
    layer->allocate();
    return layer;
  }

  std::string text() const { return spec + " on " + in_shape.text(); }
};

class sampler_t {
 public:
  // `scale` is the upper bound of channel counts, and scales the other dimensions.
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run must test the same shapes
  explicit sampler_t(size_t scale) : scale_(scale) {}

  size_t sample_between(size_t min_value, size_t max_value) {
    return min_value + engine_() % (max_value - min_value + 1);
  }

  // Returns one sample of each layer type.
  std::vector<sample_t> next() {
    const size_t size = sample_between(1, 5);
    const auto window = [&](size_t max_pad) {
      return format_option("size", size) + format_option("stride", sample_between(1, 3)) +
             format_option("pad", sample_between(0, max_pad));
    };
    const auto images = [&] {
      return shape_t{sample_between(1, 3), size + sample_between(0, 5), size + sample_between(0, 5),
                     sample_between(1, scale_)};
    };
    const auto rows = [&] {
      return shape_t{sample_between(1, scale_), sample_between(1, 4 * scale_)};
    };
    return {{"type=conv" + format_option("filters", sample_between(1, scale_)) + window(size) +
                 choose_either("", " bias=false"),
             images()},
            {"type=pool" + window(size / 2) + choose_either("", " mode=average"), images()},
            {"type=fc" + format_option("outputs", sample_between(1, 2 * scale_)) +
                 choose_either("", " activation=none") + choose_either("", " bias=false"),
             rows()},
            {"type=relu", rows()},
            {"type=softmax", rows()},
            {"type=dropout rate=0.3", rows()}};
  }

 private:
  const char* choose_either(const char* first, const char* second) {
    return sample_between(0, 1) == 0 ? first : second;
  }

  size_t scale_;
  std::mt19937_64 engine_;
};

}  // namespace layerprof
