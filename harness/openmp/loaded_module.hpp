#pragma once

// The executables and shared libraries in this process, as the dynamic linker has mapped them.

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace layerprof::openmp {

// NOLINTBEGIN(performance-no-int-to-ptr)
struct loaded_module_t {
  const char* path = "";  // empty for the executable
  std::uintptr_t base = 0, begin = 0, end = 0;
  const ElfW(Dyn) * dynamic_section = nullptr;
  int index = 0;  // in the order of loading

  explicit operator bool() const { return end != 0; }

  bool contains(const void* pointer) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return begin <= address && address < end;
  }

  // Returns the value of `tag` in the dynamic section, or 0 if it is absent.
  std::uintptr_t get_value(ElfW(Sxword) tag) const {
    for (const auto* entry = dynamic_section; entry != nullptr && entry->d_tag != 0; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  // glibc relocates these pointers in place, except in a read-only dynamic section.
  template <class Entry>
  const Entry* get_table(ElfW(Sxword) tag) const {
    const std::uintptr_t value = get_value(tag);
    return reinterpret_cast<const Entry*>(value + (value < base ? base : 0));
  }

  // Looks `name` up in the module's GNU hash table. Unlike dlsym, this needs no handle, and does
  // not search the module's dependencies.
  bool defines(std::string_view name) const {
    if (get_value(DT_GNU_HASH) == 0) return false;
    std::uint32_t hash = 5381;
    for (const unsigned char character : name) hash = 33 * hash + character;
    const auto* header = get_table<std::uint32_t>(DT_GNU_HASH);
    const std::uint32_t bucket_count = header[0], first_symbol = header[1];
    const auto* bloom_filter = reinterpret_cast<const ElfW(Addr)*>(header + 4);
    const auto* buckets = reinterpret_cast<const std::uint32_t*>(bloom_filter + header[2]);
    for (std::uint32_t index = buckets[hash % bucket_count]; index != 0; ++index) {
      const auto& symbol = get_table<ElfW(Sym)>(DT_SYMTAB)[index];
      if (symbol.st_shndx != SHN_UNDEF && get_table<char>(DT_STRTAB) + symbol.st_name == name) {
        return true;
      }
      if (buckets[bucket_count + index - first_symbol] % 2 != 0) break;  // the chain's last entry
    }
    return false;
  }

  // Returns the name and the current target of each relocation against an undefined symbol.
  std::vector<std::pair<std::string_view, void*>> list_imports() const {
    const auto* symbols = get_table<ElfW(Sym)>(DT_SYMTAB);
    const auto* names = get_table<char>(DT_STRTAB);
    std::vector<std::pair<std::string_view, void*>> imports;
    for (const auto& [table, size] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
      const auto* first = get_table<ElfW(Rela)>(table);
      for (const auto& relocation : std::span(first, get_value(size) / sizeof(*first))) {
        const auto& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
        if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF) continue;
        imports.emplace_back(names + symbol.st_name,
                             *reinterpret_cast<void**>(base + relocation.r_offset));
      }
    }
    return imports;
  }
};

// Returns the first module that satisfies `predicate`, which converts to false if there is none.
template <class Predicate>
loaded_module_t find_module_if(const Predicate& predicate) {
  struct search_t {
    const Predicate& is_match;
    loaded_module_t module;
  } search{predicate, {}};
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    auto& [is_match, module] = *static_cast<search_t*>(data);
    module = {info->dlpi_name, info->dlpi_addr, UINTPTR_MAX, 0, nullptr, module.index + 1};
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const std::uintptr_t start = info->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_DYNAMIC) {
        module.dynamic_section = reinterpret_cast<const ElfW(Dyn)*>(start);
      } else if (segment.p_type == PT_LOAD) {
        module.begin = std::min(module.begin, start);
        module.end = std::max(module.end, start + segment.p_memsz);
      }
    }
    return static_cast<int>(is_match(module));
  };
  return dl_iterate_phdr(visit, &search) != 0 ? search.module : loaded_module_t{};
}

// Returns the module that contains `address`.
inline loaded_module_t find_module(const void* address) {
  return find_module_if([&](const loaded_module_t& module) { return module.contains(address); });
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace layerprof::openmp
