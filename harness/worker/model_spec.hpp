#pragma once

#include "harness/worker/protocol.hpp"
#include "layers/model.hpp"

namespace layerprof {

// Builds an unallocated model from the `input`, `layers` and `loss` of `spec`.
template <class T>
std::unique_ptr<model_t<T>> make_model(const json& spec) {
  std::vector<settings_t> layers;
  for (const json& layer : spec.at("layers")) layers.push_back(parse_settings(layer));
  return std::make_unique<model_t<T>>(shape_t(spec.at("input").get<std::vector<size_t>>()), layers,
                                      spec.at("loss").get<std::string>());
}

}  // namespace layerprof
