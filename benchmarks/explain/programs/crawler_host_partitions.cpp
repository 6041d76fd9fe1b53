// Expected: imbalance at 2 threads.
// Pages are partitioned by host, and one host has nine pages in ten.
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

#include "team.h"

static uint32_t get_host(uint32_t page) {
  return page % 10 == 0 ? page / 10 : 42;
}

static void fingerprint_pages(const std::vector<uint32_t>& pages) {
  for (const uint32_t page : pages) keep_value(compute_digest(page, 5000));
}

int main() {
  constexpr uint32_t page_count = 5500;
  std::vector<std::vector<uint32_t>> partitions(static_cast<std::size_t>(get_thread_count()));
  for (uint32_t page = 0; page < page_count; ++page)
    partitions[get_host(page) % partitions.size()].push_back(page);
  std::vector<std::jthread> workers;
  workers.reserve(partitions.size());
  for (const auto& pages : partitions) workers.emplace_back([&pages] { fingerprint_pages(pages); });
}
