#include "layers/simd/caches.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace layerprof {
namespace {

// Returns the first line of a cache's attribute, or an empty string.
std::string read_attribute(int index, const char* name) {
  const std::string path =
      "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/" + name;
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  char line[32];
  const bool has_line = std::fgets(line, sizeof(line), file) != nullptr;
  static_cast<void>(std::fclose(file));
  return has_line ? line : "";
}

}  // namespace

cache_sizes_t detect_cache_sizes() {
  cache_sizes_t sizes;
  for (int index = 0;; ++index) {
    const std::string level = read_attribute(index, "level");
    if (level.empty()) return sizes;
    const std::size_t bytes = std::strtoul(read_attribute(index, "size").c_str(), nullptr, 10)
                              << 10;
    if (bytes == 0 || read_attribute(index, "type").starts_with("Instruction")) continue;
    if (level[0] == '1') sizes.l1 = bytes;
    if (level[0] == '2') sizes.l2 = bytes;
    if (level[0] == '3') sizes.l3 = bytes;
  }
}

}  // namespace layerprof
