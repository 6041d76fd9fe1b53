#include "harness/translator/profile.hpp"

#include <algorithm>

namespace layerprof::translator {

uint32_t profile_t::intern_module(std::string_view path) {
  const auto index = static_cast<uint32_t>(std::ranges::find(modules_, path) - modules_.begin());
  if (index == modules_.size()) modules_.emplace_back(module_paths_.emplace_back(path));
  return index;
}

uint32_t profile_t::intern_site(uint32_t module, uint64_t address) {
  const auto [entry, is_new] =
      site_indices_.try_emplace(uint64_t{module} << 48 ^ address, sites_.size());
  if (is_new) sites_.push_back({module, address});
  return entry->second;
}

void profile_t::reset_counts() {
  threads_ = {};
  for (site_t& site : sites_) site.counts = {};
  elapsed_time = busy_time = 0;
}

report_t profile_t::build_report() const {
  return {.threads = std::span(threads_).first(thread_count_),
          .sites = sites_,
          .modules = modules_,
          .elapsed_time = elapsed_time,
          .busy_time = busy_time};
}

}  // namespace layerprof::translator
