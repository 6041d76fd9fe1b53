// Checks every variant against its reference, and against the contract of operands().

#include <gtest/gtest.h>
#include <omp.h>

#include <map>
#include <utility>

#include "harness/check/agreement.hpp"
#include "harness/check/numbers.hpp"
#include "layers/conv/direct.hpp"
#include "layers/conv/winograd.hpp"
#include "layers/isa.hpp"
#include "layers/simd/team.hpp"
#include "layers/weighted_layer.hpp"
#include "tests/cpp/layers/samples.hpp"

namespace layerprof {
namespace {

template <class T>
using contents_t = std::map<std::string_view, std::vector<T>>;

// Fills tensors that operands() does not list as inputs with NaN, which propagates if they are
// read.
template <class T>
void prepare(layer_t<T>& layer, function_t function) {
  for (const auto& [name, tensor] : layer.tensors())
    std::fill_n(tensor->data(), tensor->size(), NAN);
  layer.fill_operands(function, 7);
}

template <class T>
contents_t<T> copy_contents(layer_t<T>& layer) {
  contents_t<T> contents;
  for (const auto& [name, tensor] : layer.tensors())
    contents[name].assign(tensor->data(), tensor->data() + tensor->size());
  return contents;
}

template <class T>
contents_t<T> compute_expected(layer_t<T>& layer, function_t function) {
  prepare(layer, function);
  if (function == function_t::calc_grads_and_fix_weights) {
    find_reference(layer.type(), function_t::calc_grads).template kernel<T>()(layer);
    function = function_t::fix_weights;
  }
  find_reference(layer.type(), function).template kernel<T>()(layer);
  return copy_contents(layer);
}

// With `is_strict`, each element gets a sweep's initial tolerance, without its fallback for
// cancellation.
template <class T>
void check_run(layer_t<T>& layer, const variant_t& variant, const contents_t<T>& expected,
               bool is_strict) {
  prepare(layer, variant.function);
  contents_t<T> untouched = copy_contents(layer);
  variant.kernel<T>()(layer);

  const operands_t<T> operands = layer.operands(variant.function);
  for (const auto* group : {&operands.writes, &operands.updates}) {
    for (const auto& [name, tensor] : *group) {
      untouched.erase(name);
      std::vector<T> values = expected.at(name);
      const buffer_t result(name, use_t::write, values);
      tolerance_t tolerance =
          compute_rounding_tolerance(result, operands.terms, compute_median_magnitude(result));
      if (!is_strict) tolerance = {.absolute = tolerance.relative * compute_max_magnitude(result)};
      if (const auto mismatches = find_mismatches(result, tensor->data(), tolerance, 0, 1);
          !mismatches.empty()) {
        ADD_FAILURE() << name << "[" << mismatches[0].index << "] is " << mismatches[0].actual
                      << ", not " << mismatches[0].expected;
      }
    }
  }
  for (const auto& [name, tensor] : layer.tensors()) {
    if (!untouched.contains(name)) continue;
    EXPECT_EQ(std::memcmp(tensor->data(), untouched[name].data(), tensor->bytes()), 0)
        << name << " changed";
  }
}

struct check_options_t {
  std::vector<int> threads;
  bool has_momentum = true;
  bool is_tuned_only = false;
  bool is_best_isa_only = false;
  bool is_winograd = false;  // only that variant, where it fits, and with a strict check
  settings_t params{};
};

template <class T>
bool is_selected(const layer_t<T>& layer, const variant_t& variant,
                 const check_options_t& options) {
  if (variant.layer_type != layer.type()) return false;
  if (!options.is_winograd) return !options.is_tuned_only || variant.name == "tuned";
  return variant.name == "winograd" &&
         fits_winograd(static_cast<const conv_layer_t<T>&>(layer), variant.function);
}

template <class T>
void check_variants(const sample_t& sample, const check_options_t& options) {
  const auto layer = sample.build<T>();
  layer->params = options.params;
  if (auto* weighted = dynamic_cast<weighted_layer_t<T>*>(layer.get())) {
    weighted->sgd = {
        .learning_rate = 0.1, .momentum = options.has_momentum ? 0.8 : 0, .weight_decay = 0.3};
  }
  std::map<function_t, contents_t<T>> expected;
  for (const variant_t& variant : all_variants()) {
    if (!is_selected(*layer, variant, options)) continue;
    if (!expected.contains(variant.function))
      expected[variant.function] = compute_expected(*layer, variant.function);
    for (const std::string& isa : available_isas()) {
      use_isa(isa);
      for (const int threads : options.threads) {
        SCOPED_TRACE(sample.text() + ", " + std::string(get_function_name(variant.function)) + " " +
                     variant.name + ", " + isa + ", f" + std::to_string(8 * sizeof(T)) +
                     ", threads " + std::to_string(threads));
        omp_set_num_threads(threads);
        check_run(*layer, variant, expected[variant.function], options.is_winograd);
      }
      if (!variant.traits.follows_isa || options.is_best_isa_only) break;
    }
  }
  use_isa(available_isas().front());
}

void check_both_types(const sample_t& sample, const check_options_t& options) {
  check_variants<float>(sample, options);
  check_variants<double>(sample, options);
}

TEST(Variants, AgreeOnRandomShapes) {
  sampler_t sampler(40);
  for (int round = 0; round < 32; ++round) {
    check_options_t options{.threads = {round % 8 + 1}, .has_momentum = round % 3 != 0};
    for (const char* name : {"tile_b", "tile_i", "tile_n", "tile_y"}) {
      options.params.values[name] = std::to_string(sampler.sample_between(1, 20));
    }
    for (const sample_t& sample : sampler.next()) check_both_types(sample, options);
  }
}

// Each sample is large enough for the tuned variants to run in parallel.
TEST(Variants, AgreeAtEveryThreadCount) {
  const sample_t samples[] = {{"type=conv filters=19 size=3 pad=1", {3, 9, 10, 5}},
                              {"type=conv filters=50 size=3 stride=2 pad=1", {1, 7, 5, 50}},
                              {"type=fc outputs=131", {9, 333}},
                              {"type=pool size=3 stride=2 pad=1", {3, 21, 17, 19}},
                              {"type=pool size=3 stride=2 pad=1", {2, 13, 9, 150}},
                              {"type=relu", {5, 13'001}},
                              {"type=softmax", {27, 1001}},
                              {"type=dropout", {5, 9001}}};
  for (const sample_t& sample : samples)
    check_both_types(sample, {.threads = {1, 2, 3, 4, 5, 6, 7, 8}});
}

// Each sample crosses a threshold at which a tuned variant switches method or starts another block.
TEST(Variants, AgreeAcrossBlocks) {
  const sample_t samples[] = {{"type=fc outputs=37", {1, 4099}},
                              {"type=fc outputs=5", {40, 4099}},
                              {"type=fc outputs=70", {66, 1601}},
                              {"type=fc outputs=1100", {3, 150}},
                              {"type=fc outputs=803", {5, 331}},
                              {"type=fc outputs=65", {17, 4099}},
                              {"type=fc outputs=70", {1100, 3}},
                              {"type=conv filters=3 size=3 pad=1", {3, 40, 30, 2}},
                              {"type=conv filters=200 size=3 pad=1", {1, 9, 8, 70}},
                              {"type=conv filters=5 size=3 pad=1", {2, 27, 23, 35}},
                              {"type=conv filters=9 size=2", {2, 13, 14, 33}},
                              {"type=conv filters=7 size=3 stride=2 pad=2", {3, 20, 17, 23}},
                              {"type=fc outputs=70", {140, 67}},
                              {"type=conv filters=50 size=1 stride=2", {2, 9, 12, 70}},
                              {"type=conv filters=50 size=3 stride=2 pad=1", {2, 9, 9, 35}},
                              {"type=conv filters=70 size=4 stride=4", {2, 16, 20, 9}},
                              {"type=conv filters=70 size=3 stride=4", {2, 17, 22, 19}},
                              {"type=conv filters=49 size=1", {1, 5, 7, 1030}},
                              {"type=conv filters=33 size=1", {1, 34, 32, 100}},
                              {"type=conv filters=20 size=11 stride=4 pad=4", {2, 30, 30, 3}}};
  for (const sample_t& sample : samples) {
    check_both_types(sample, {.threads = {1, 3}, .is_tuned_only = true});
    check_variants<float>(sample, {.threads = {2}, .has_momentum = false, .is_tuned_only = true});
  }
}

// The samples above cross fewer block boundaries on a processor with larger caches.
TEST(Variants, AgreeWithTinyCaches) {
  const cache_blocks_t original = cache_blocks;
  cache_blocks = {{.l1 = 2 << 10, .l2 = 16 << 10, .l3 = 64 << 10}};
  sampler_t sampler(70);
  for (int round = 0; round < 6; ++round) {
    for (const sample_t& sample : sampler.next())
      check_both_types(sample, {.threads = {round % 3 + 1}, .is_tuned_only = true});
  }
  cache_blocks = original;
}

// Strided layers with enough pixels to read the input in place, and to run calc_grads by phases.
TEST(Variants, AgreeOnPhases) {
  for (const sample_t& sample :
       {sample_t{"type=conv filters=49 size=3 stride=2 pad=1", {2, 22, 23, 33}},
        sample_t{"type=conv filters=32 size=3 stride=2", {29, 8, 7, 35}},
        sample_t{"type=conv filters=32 size=4 stride=3 pad=5", {11, 7, 6, 32}}})
    check_variants<float>(sample, {.threads = {1, 3}, .is_tuned_only = true});
}

TEST(Team, TasksCoverTheSpaceOnce) {
  sampler_t sampler(1);
  for (int round = 0; round < 100; ++round) {
    const auto sample_dimension = [&] {
      return dimension_t{sampler.sample_between(1, 90), sampler.sample_between(1, 8),
                         sampler.sample_between(0, 1)};
    };
    const dimension_t rows = sample_dimension(), columns = sample_dimension();
    std::vector<int> visit_counts(rows.count * columns.count);
    omp_set_num_threads(round % 4 + 1);
    parallel_blocks(round * min_task_cycles / 4, rows, columns, [&](const block_t& block) {
      for (size_t r = block.rows.begin; r < block.rows.end; ++r) {
        for (size_t c = block.columns.begin; c < block.columns.end; ++c)
          ++visit_counts[r * columns.count + c];
      }
    });
    EXPECT_EQ(visit_counts, std::vector(visit_counts.size(), 1));
  }
}

// Random narrow layers: several bands per image or one, and groups with unused lanes.
TEST(Variants, AgreeOnDirectConvolution) {
  sampler_t sampler(1);
  int tested_count = 0;
  for (int attempt = 0; attempt < 1000 && tested_count < 21; ++attempt) {
    const size_t size = sampler.sample_between(1, 5);
    const window_t window{size, sampler.sample_between(1, 3), sampler.sample_between(0, size)};
    const shape_t images{sampler.sample_between(1, 18), size + sampler.sample_between(0, 20),
                         size + sampler.sample_between(0, 12), sampler.sample_between(1, 4)};
    const conv_layer_t<float> layer(images, sampler.sample_between(1, 11), window);
    if (!plan_direct(layer, all_functions[tested_count % 3])) continue;
    const std::string spec = "type=conv" + format_option("filters", layer.filters()) +
                             format_option("size", size) + format_option("stride", window.stride) +
                             format_option("pad", window.pad);
    check_both_types({spec, images}, {.threads = {++tested_count % 4 + 1}, .is_tuned_only = true});
  }
  EXPECT_EQ(tested_count, 21);
}

// Every window size, with partial tiles, any padding, and fewer channels or filters than lanes.
TEST(Variants, AgreeOnWinograd) {
  sampler_t sampler(1);
  for (int round = 0, tested_count = 0; tested_count < 24; ++round) {
    ASSERT_LT(round, 10'000);
    const size_t size = 2 + tested_count % 4;
    const window_t window{size, 1, sampler.sample_between(0, size - 1)};
    const auto count = [&] {
      return sampler.sample_between(1, size == 2 && round % 2 == 0 ? 150 : 20);
    };
    const shape_t images{sampler.sample_between(1, 4), size + sampler.sample_between(0, 11),
                         size + sampler.sample_between(0, 11), count()};
    const conv_layer_t<float> layer(images, count(), window);
    if (!fits_winograd(layer, all_functions[tested_count % 3]) ||
        layer.out.size() * layer.fan_in() > 600'000)
      continue;
    const std::string spec = "type=conv" + format_option("filters", layer.filters()) +
                             format_option("size", size) + format_option("pad", window.pad) +
                             (round % 3 == 0 ? " bias=false" : "");
    check_both_types(
        {spec, images},
        {.threads = {++tested_count % 5 + 1}, .has_momentum = round % 4 != 0, .is_winograd = true});
  }
}

// Several blocks of tiles, then of weights, and then of both.
TEST(Variants, AgreeAcrossWinogradsBlocks) {
  check_variants<float>({"type=conv filters=9 size=3 pad=1", {3, 26, 27, 8}},
                        {.threads = {1, 3}, .is_winograd = true});
  check_variants<double>({"type=conv filters=49 size=3 pad=1", {1, 9, 8, 67}},
                         {.threads = {1}, .is_winograd = true});
  for (const sample_t& sample : {sample_t{"type=conv filters=9 size=3", {57, 3, 4, 300}},
                                 sample_t{"type=conv filters=197 size=3", {1, 10, 10, 13}}})
    check_variants<double>(sample, {.threads = {1}, .is_best_isa_only = true, .is_winograd = true});
}

TEST(Variants, TunedPrefersWinogradOnlyWhereItSavesWork) {
  const auto prefers = [](const shape_t& images, size_t filters, const window_t& window) {
    return prefers_winograd(conv_layer_t<float>(images, filters, window), function_t::activate);
  };
  EXPECT_TRUE(prefers({8, 28, 28, 128}, 128, {3, 1, 1}));
  EXPECT_FALSE(prefers({8, 28, 28, 128}, 128, {3, 2, 1}));
  EXPECT_FALSE(prefers({8, 28, 28, 128}, 2, {3, 1, 1}));
  EXPECT_FALSE(prefers({1, 3, 3, 128}, 128, {3, 1, 1}));
}

// The streaming tile of fc/small_batch is used only for weights that exceed every cache.
TEST(Variants, AgreeOnTheLargestWeights) {
  const size_t original = std::exchange(cache_blocks.beyond_cache, 2 << 20);
  check_variants<double>({"type=fc outputs=138", {2, 4099}},
                         {.threads = {2}, .is_tuned_only = true, .is_best_isa_only = true});
  cache_blocks.beyond_cache = original;
}

TEST(Variants, DuplicateNameShadowsTheVariantButNotTheReference) {
  constexpr function_t activate = function_t::activate;
  variant_t duplicate = find_variant("relu_layer_t", activate, "baseline");
  duplicate.traits.file = "again";
  all_variants().push_back(duplicate);
  EXPECT_STREQ(find_variant("relu_layer_t", activate, "baseline").traits.file, "again");
  EXPECT_STRNE(find_reference("relu_layer_t", activate).traits.file, "again");
  all_variants().pop_back();
}

TEST(Variants, EveryFunctionHasABaselineAndATuned) {
  for (const sample_t& sample : sampler_t(2).next()) {
    for (const function_t function : all_functions) {
      for (const char* name : {"baseline", "tuned"}) {
        EXPECT_NE(look_up_variant(sample.build<float>()->type(), function, name), nullptr)
            << sample.spec;
      }
    }
  }
}

}  // namespace
}  // namespace layerprof
