#pragma once

#include <sys/mman.h>

#include <map>

#include "harness/translator/assembler.hpp"
#include "tests/cpp/translator/translated_call.hpp"

namespace layerprof::translator {

// Memory for generated code, followed by memory for its data.
class code_page_t {
 public:
  static constexpr size_t code_bytes = 16 << 10, data_bytes = 64 << 10;

  // With `is_far`, it is more than 2 GiB away from the translator's code.
  explicit code_page_t(bool is_far = false)
      : code_(static_cast<uint8_t*>(mmap(nullptr, code_bytes + data_bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | (is_far ? MAP_32BIT : 0), -1,
                                         0))) {
    protect(PROT_READ | PROT_WRITE | PROT_EXEC);
  }
  code_page_t(const code_page_t&) = delete;
  code_page_t& operator=(const code_page_t&) = delete;
  ~code_page_t() { munmap(code_, code_bytes + data_bytes); }

  uint8_t* code() const { return code_; }
  uint8_t* data() const { return code_ + code_bytes; }
  void protect(int permissions) const { mprotect(code_, code_bytes, permissions); }
  uint64_t call() const { return reinterpret_cast<uint64_t (*)()>(code_)(); }
  bool contains(uint64_t address) const { return address - to_word(code_) < code_bytes; }

  // Returns how often each of its instructions was executed, by address.
  std::map<uint64_t, uint64_t> get_execution_counts(const report_t& report) const {
    std::map<uint64_t, uint64_t> counts;
    for (const site_t& site : report.sites) {
      const uint64_t count = site.counts.instructions + site.counts.spin_instructions;
      if (report.modules[site.module] == "(generated code)" && contains(site.address) && count != 0)
        counts[site.address] = count;
    }
    return counts;
  }

 private:
  uint8_t* code_;
};

}  // namespace layerprof::translator
