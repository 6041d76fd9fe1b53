#pragma once

// Reads the `cache` object of a request.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/memory/hierarchy.hpp"

namespace layerprof {

inline std::optional<geometry_t> parse_cache_level(const nlohmann::json& cache, const char* name) {
  if (!cache.contains(name)) return std::nullopt;
  const nlohmann::json& level = cache[name];
  return geometry_t{level.at("lines"), level.at("ways"),
                    level.at("policy") == "lru" ? policy_t::lru : policy_t::tree_plru};
}

// Returns nullopt if `cache` has no L1. Adds cores if those of `cache` cannot hold `thread_count`.
inline std::optional<machine_t> parse_machine(const nlohmann::json& cache, size_t thread_count) {
  const std::optional<geometry_t> l1 = parse_cache_level(cache, "l1");
  if (!l1) return std::nullopt;
  const size_t threads_per_core = cache.at("threads_per_core");
  const size_t min_cores = (thread_count + threads_per_core - 1) / threads_per_core;
  return machine_t{cache.at("line"),
                   std::clamp<size_t>(cache.at("cores"), min_cores, thread_count),
                   *l1,
                   parse_cache_level(cache, "l2"),
                   parse_cache_level(cache, "l3"),
                   cache.at("pinned") ? thread_count : 0,
                   cache.value("cores_per_l3", max_simulated_threads)};
}

}  // namespace layerprof
