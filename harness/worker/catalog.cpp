#include "harness/worker/model_spec.hpp"
#include "harness/worker/operations.hpp"
#include "harness/workloads/workload.hpp"
#include "layers/isa.hpp"

namespace layerprof {

json list_catalog(const json& /*request*/) {
  json kinds = json::array(), variants = json::array();
  for (const workload_kind_t& kind : get_workload_kinds()) {
    if (!kind.variants) continue;  // its variants come from the config
    kinds.push_back({{"name", kind.name}, {"settings", kind.settings}});
    for (const catalog_entry_t& variant : kind.variants()) {
      variants.push_back({{"kind", kind.name},
                          {"subject", variant.subject},
                          {"function", variant.function},
                          {"name", variant.name},
                          {"params", variant.traits.params},
                          {"follows_isa", variant.traits.follows_isa},
                          {"file", variant.traits.file}});
    }
  }
  return {{"isas", available_isas()},
          {"plain_isa", plain_isa()},
          {"kinds", kinds},
          {"variants", variants}};
}

json describe_model(const json& request) {
  const auto model = make_model<double>(request.at("model"));
  json layers;
  for (const auto& layer : model->layers()) {
    size_t element_count = 0, weight_count = 0;
    for (const auto& [name, tensor] : layer->tensors()) {
      element_count += tensor->size();
      if (name == "weights" || name == "bias") weight_count += tensor->size();
    }
    layers.push_back({{"type", layer->type()},
                      {"out_shape", layer->out.shape().extents()},
                      {"elements", element_count},
                      {"weights", weight_count},
                      {"flops", layer->operands(function_t::activate).flops}});
  }
  return {{"layers", layers}};
}

json size_workload(const json& request) {
  const work_t work =
      make_workload(request.at("kind"), parse_settings(request.at("settings")))->work();
  return {{"memory", work.memory}, {"flops", work.flops}, {"items", work.items}};
}

}  // namespace layerprof
