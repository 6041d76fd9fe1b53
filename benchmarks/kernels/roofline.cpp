// Times each tuned function of one layer, interleaved with this machine's two roofline limits: its
// peak FLOP/s, and the bandwidth at which it reads the function's operands. Prints a CSV row per
// function, in seconds.
//
// roofline.py builds it, and runs it as in: roofline 11 f64 4,4096 type=fc outputs=4096

#include <omp.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <sstream>

#include "harness/peaks/peaks.hpp"
#include "layers/make_layer.hpp"
#include "layers/variant.hpp"

namespace layerprof {
namespace {

// Returns the median result of each of `calls`. Each sample follows a warm-up call, so that it
// starts with the cache contents that the call itself leaves.
std::vector<double> sample_interleaved(const std::vector<std::function<double()>>& calls,
                                       size_t rounds) {
  std::vector<std::vector<double>> samples(calls.size());
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i]();
      samples[i].push_back(calls[i]());
    }
  }
  std::vector<double> medians;
  for (auto& values : samples) {
    std::ranges::sort(values);
    medians.push_back(values[rounds / 2]);
  }
  return medians;
}

template <class T>
void report(layer_t<T>& layer, const variant_t& variant, size_t rounds) {
  layer.fill_operands(variant.function, 1);
  const operands_t<T> operands = layer.operands(variant.function);
  std::vector<std::span<const std::byte>> buffers;
  double bytes = 0;
  for (const auto* group : {&operands.reads, &operands.writes, &operands.updates}) {
    for (const auto& [name, tensor] : *group) {
      buffers.push_back(std::as_bytes(std::span(tensor->data(), tensor->size())));
      bytes += static_cast<double>(tensor->bytes());
    }
  }
  const auto run = [&] {
    const double start = omp_get_wtime();
    variant.kernel<T>()(layer);
    return omp_get_wtime() - start;
  };
  const auto seconds = sample_interleaved(
      {[&] { return operands.flops / measure_peak_flops(sizeof(T) == sizeof(float), 0); },
       [&] { return bytes / measure_peak_bandwidth(buffers, 0); }, run},
      rounds);
  std::printf("%s,%g,%g,%g\n", std::string(get_function_name(variant.function)).c_str(), seconds[0],
              seconds[1], seconds[2]);
}

template <class T>
void report_all(const settings_t& spec, const shape_t& in_shape, size_t rounds) {
  const auto layer = make_layer<T>(spec, in_shape);
  layer->allocate();
  std::puts("function,compute_bound,memory_bound,tuned");
  for (const function_t function : all_functions)
    report(*layer, find_variant(layer->type(), function, "tuned"), rounds);
}

void run(const std::vector<std::string>& words) {
  if (words.size() < 4)
    throw std::invalid_argument("usage: roofline ROUNDS DTYPE SHAPE KEY=VALUE...");
  std::vector<size_t> extents;
  std::istringstream shape(words[2]);
  for (std::string extent; std::getline(shape, extent, ',');) extents.push_back(std::stoul(extent));
  settings_t spec;
  for (const std::string& word : std::span(words).subspan(3))
    spec.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  (words[1] == "f32" ? report_all<float> : report_all<double>)(spec, shape_t(extents),
                                                               std::stoul(words[0]));
}

}  // namespace
}  // namespace layerprof

int main(int count, char** arguments) try {
  layerprof::run({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
