#pragma once

#include "harness/translator/interface.hpp"

namespace layerprof::translator {

extern "C" const api_t layerprof_translator;

// A 32 KiB L1, a 256 KiB L2 and an 8 MiB L3. Each further thread gets a core of its own.
inline options_t make_options() {
  return {.machine = machine_t{64, 1, {512, 8}, geometry_t{4096, 8}, geometry_t{131072, 16}}};
}

template <class Call>
[[gnu::no_dangling]] const report_t& run_translated(Call call,
                                                    const options_t& options = make_options()) {
  layerprof_translator.start(options);
  layerprof_translator.send(request_t::resume);
  call();
  return layerprof_translator.stop();
}

inline std::uint64_t sum_threads(const report_t& report, std::uint64_t counts_t::* count) {
  std::uint64_t total = 0;
  for (const counts_t& counts : report.threads) total += counts.*count;
  return total;
}

inline std::uint64_t sum_sites(const report_t& report, std::uint64_t counts_t::* count) {
  std::uint64_t total = 0;
  for (const site_t& site : report.sites) total += site.counts.*count;
  return total;
}

}  // namespace layerprof::translator
