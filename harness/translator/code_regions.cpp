#include "harness/translator/code_regions.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "harness/translator/files.hpp"

namespace layerprof::translator {
namespace {

// Returns the load bias of the ELF image that is mapped at `base`, if there is one.
std::optional<uint64_t> read_load_bias(uint64_t base) {
  Elf64_Ehdr header;
  if (!read_guest(base, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
  for (size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment;
    if (read_guest(base + header.e_phoff + index * sizeof segment, segment) &&
        segment.p_type == PT_LOAD)
      return base - segment.p_vaddr / page_bytes * page_bytes;
  }
  return {};
}

bool is_system_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(std::array{"libc.so", "libm.so", "libmvec.so", "ld-linux"},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::optional<code_region_t> code_regions_t::find(uint64_t address) {
  if (const auto next = regions_.upper_bound(address);
      next != regions_.end() && next->second.begin <= address)
    return next->second;
  const std::optional<code_region_t> region = read_region(address);
  if (region) {
    invalidate(region->begin, region->end);
    regions_.emplace(region->end, *region);
  }
  return region;
}

void code_regions_t::invalidate(uint64_t begin, uint64_t end) {
  for (auto entry = regions_.upper_bound(begin);
       entry != regions_.end() && entry->second.begin < end;)
    entry = regions_.erase(entry);
}

std::optional<code_region_t> code_regions_t::read_region(uint64_t address) {
  const std::string maps = read_file("/proc/thread-self/maps");
  std::string_view image_path;  // of the last file, whose first mapping starts at image_base
  uint64_t image_base = 0;
  for (const auto line : std::views::split(maps, '\n')) {
    std::string_view path(line);  // after the five fields before it have been taken
    const std::string_view range = take_field(path), permissions = take_field(path);
    for (int field = 0; field < 3; ++field) take_field(path);
    const uint64_t begin = parse_number(range, 16);
    const uint64_t end = parse_number(range.substr(range.find('-') + 1), 16);
    if (!path.empty() && path != image_path) {
      image_path = path;
      image_base = begin;
    }
    if (address < begin || address >= end) continue;
    if (permissions[0] != 'r' || permissions[2] != 'x') break;

    const std::optional<uint64_t> load_bias =
        path.empty() ? std::nullopt : read_load_bias(image_base);
    if (path == "[vdso]") path = "linux-vdso.so.1";  // as the dynamic loader names it
    return code_region_t{begin,
                         end,
                         profile_.intern_module(load_bias ? path : "(generated code)"),
                         load_bias.value_or(0),
                         permissions[1] == 'w' || permissions[3] == 's',
                         is_system_library(path)};
  }
  return {};
}

}  // namespace layerprof::translator
