#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "harness/translator/interface.hpp"
#include "harness/translator/system.hpp"

namespace layerprof::translator {

// The counts, by thread and by instruction. They outlive the translations that they come from.
class profile_t {
 public:
  // These return an index, and add an entry if there is none.
  uint32_t intern_module(std::string_view path);
  uint32_t intern_site(uint32_t module, uint64_t address);

  counts_t& get_site_counts(uint32_t site) { return sites_[site].counts; }
  counts_t& get_thread_counts(size_t thread) { return threads_[thread]; }
  // Includes threads 0 to `thread` in the report.
  void add_thread(size_t thread) { thread_count_ = std::max(thread_count_, thread + 1); }

  void reset_counts();
  report_t build_report() const;

  uint64_t elapsed_time = 0, busy_time = 0;  // see report_t

 private:
  std::array<counts_t, max_simulated_threads> threads_{};
  size_t thread_count_ = 0;
  std::vector<site_t> sites_;
  std::unordered_map<uint64_t, uint32_t> site_indices_;
  std::deque<std::string> module_paths_;
  std::vector<std::string_view> modules_;
};

}  // namespace layerprof::translator
