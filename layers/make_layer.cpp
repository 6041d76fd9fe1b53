#include "layers/make_layer.hpp"

#include <stdexcept>

#include "layers/conv/conv_layer.hpp"
#include "layers/dropout/dropout_layer.hpp"
#include "layers/fc/fc_layer.hpp"
#include "layers/pool/pool_layer.hpp"
#include "layers/relu/relu_layer.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

window_t parse_window(const settings_t& spec, size_t default_stride) {
  return {spec.positive("size"), spec.positive("stride", default_stride), spec.count("pad", 0)};
}

bool has_bias(const settings_t& spec) {
  return !spec.selects_alternative("bias", "false", "true");
}

}  // namespace

template <class T>
std::unique_ptr<layer_t<T>> make_layer(const settings_t& spec, const shape_t& in_shape) {
  const std::string& type = spec.text("type");
  if (type == "conv") {
    return std::make_unique<conv_layer_t<T>>(in_shape, spec.positive("filters"),
                                             parse_window(spec, 1), has_bias(spec));
  }
  if (type == "pool") {
    return std::make_unique<pool_layer_t<T>>(in_shape, parse_window(spec, spec.positive("size")),
                                             spec.selects_alternative("mode", "average", "max"));
  }
  if (type == "fc") {
    return std::make_unique<fc_layer_t<T>>(
        in_shape, spec.positive("outputs"),
        !spec.selects_alternative("activation", "none", "sigmoid"), has_bias(spec));
  }
  if (type == "relu") return std::make_unique<relu_layer_t<T>>(in_shape);
  if (type == "softmax") return std::make_unique<softmax_layer_t<T>>(in_shape);
  if (type == "dropout")
    return std::make_unique<dropout_layer_t<T>>(in_shape, spec.number("rate", 0.5));
  throw std::invalid_argument("unknown layer type '" + type +
                              "'; expected one of conv, pool, relu, fc, softmax, dropout");
}

template std::unique_ptr<layer_t<float>> make_layer(const settings_t&, const shape_t&);
template std::unique_ptr<layer_t<double>> make_layer(const settings_t&, const shape_t&);

}  // namespace layerprof
