#pragma once

#include <unordered_map>

#include "harness/translator/system.hpp"

namespace layerprof::translator {

// Maps addresses to simulated addresses. Pages are numbered in order of first use, so address
// randomization does not change which lines share a set of the outer caches.
class page_map_t {
 public:
  [[gnu::always_inline]] uint64_t translate(uint64_t address) {
    const uint64_t page = address / page_bytes, table_number = page / table_pages;
    recent_table_t& recent = recent_tables_[table_number % recent_tables_.size()];
    if (recent.number != table_number) [[unlikely]]
      recent = {table_number, find_table(table_number)};
    uint32_t& simulated_page = (*recent.table)[page % table_pages];
    if (simulated_page == 0) [[unlikely]]
      simulated_page = ++page_count_;
    return uint64_t{simulated_page} * page_bytes + address % page_bytes;
  }

  // A shortcut for `translate`. It returns an address in page 0, which no access uses, unless the
  // page has been translated and its table is among the recent ones.
  [[gnu::always_inline]] uint64_t find(uint64_t address) const {
    const uint64_t page = address / page_bytes, table_number = page / table_pages;
    const recent_table_t& recent = recent_tables_[table_number % recent_tables_.size()];
    if (recent.number != table_number) return 0;
    return uint64_t{(*recent.table)[page % table_pages]} * page_bytes + address % page_bytes;
  }

 private:
  static constexpr size_t table_pages = 512;
  using table_t = std::array<uint32_t, table_pages>;

  struct recent_table_t {
    uint64_t number = UINT64_MAX;
    table_t* table = nullptr;
  };

  [[gnu::noinline]] table_t* find_table(uint64_t number) { return &tables_[number]; }

  std::array<recent_table_t, 4096> recent_tables_;
  std::unordered_map<uint64_t, table_t> tables_;
  uint32_t page_count_ = 0;
};

}  // namespace layerprof::translator
