#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "harness/bindings/execution.hpp"
#include "layers/variant.hpp"

namespace layerprof {

// Loads `library` once, and returns its variants, which are removed from all_variants().
inline const std::vector<variant_t>& load_library_variants(const std::string& library) {
  static std::map<std::string, std::vector<variant_t>> loaded;
  if (!loaded.contains(library)) {
    const auto previous_count = std::ssize(all_variants());
    if (dlopen(library.c_str(), RTLD_NOW) == nullptr) throw std::runtime_error(dlerror());
    loaded[library].assign(all_variants().begin() + previous_count, all_variants().end());
    all_variants().resize(previous_count);
  }
  return loaded[library];
}

// Registers, under `alias`, every variant called `name` that is built in or defined in `libraries`.
inline void load_variants(const std::string& name, const std::string& alias,
                          const std::vector<std::string>& libraries) {
  if (std::ranges::contains(all_variants(), alias, &variant_t::name)) return;
  const auto lock = isa_lock_t::exclude_kernels();  // running kernels may read all_variants()
  std::vector<variant_t> candidates = all_variants();
  for (const std::string& library : libraries) {
    std::ranges::copy(load_library_variants(library), std::back_inserter(candidates));
  }
  for (variant_t& variant : candidates) {
    if (variant.name != name) continue;
    variant.name = alias;
    all_variants().push_back(variant);
  }
}

}  // namespace layerprof
