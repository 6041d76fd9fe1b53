// The interface for a process that loads the translator itself.

#include "harness/translator/attach.hpp"
#include "harness/translator/report_json.hpp"

namespace layerprof::translator {
namespace {

report_t last_report;

void start(const options_t& options) {
  last_report = {};
  start_session(options);
}

std::span<const counts_t> get_thread_counts() {
  send_request(request_t::synchronize);
  return current_session->build_report().threads;
}

uint64_t get_l1_misses() {
  uint64_t misses = 0;
  for (const counts_t& counts : current_session->build_report().threads) misses += counts.l1_misses;
  return misses;
}

const report_t& stop() {
  send_request(request_t::stop);
  return last_report = current_session->build_report();
}

std::string_view format_last_report() {
  static auto* const text = new std::string;
  return *text = format_report(last_report);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const api_t layerprof_translator = {
    start, send_request, get_l1_misses, stop, format_last_report, get_thread_counts};

}  // namespace layerprof::translator
