#include "harness/sampler/symbolizer.hpp"

#include <cxxabi.h>
#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <utility>

namespace layerprof::sampler {
namespace {

// Their lines are in files that users do not have, and their debug files take long to decompress.
bool is_runtime_library(const std::filesystem::path& path) {
  constexpr std::array prefixes = {"libc.",   "libc-",      "libm.",     "libm-",
                                   "libmvec", "libpthread", "libstdc++", "libgcc_s",
                                   "libgomp", "libomp",     "libiomp",   "ld-linux"};
  const std::string name = path.filename();
  return std::ranges::any_of(prefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

std::string demangle(const std::string& symbol) {
  std::string name = symbol.substr(0, symbol.find('@'));  // without the version
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

const char* read_string(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

int read_number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return static_cast<int>(value);
}

std::string read_function_name(Dwarf_Die& die) {
  if (const char* name = read_string(die, DW_AT_linkage_name)) return demangle(name);
  const char* name = read_string(die, DW_AT_name);
  return name != nullptr ? name : "";
}

std::string resolve_source_path(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  const char* directory = read_string(unit, DW_AT_comp_dir);
  return (std::filesystem::path(directory != nullptr ? directory : "") / file).lexically_normal();
}

// Appends the inlined calls within `scope` that contain `address`, the outermost first.
void find_inlined_calls(Dwarf_Die scope, address_t address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  for (int status = dwarf_child(&scope, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool is_scope = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
    if (!is_scope || dwarf_haspc(&child, address) != 1) continue;
    if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
    return find_inlined_calls(child, address, calls);
  }
}

}  // namespace

symbolizer_t::symbolizer_t(elf_module_t& module) : module_(module) {
  if (module.handle() == nullptr || is_runtime_library(module.path())) return;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module.handle(), unit, &bias_));) {
    add_ranges(*unit, units_);
  }
}

void symbolizer_t::add_ranges(Dwarf_Die die, range_index_t& index) {
  Dwarf_Addr base = 0, begin = 0, end = 0;
  for (ptrdiff_t offset = 0; (offset = dwarf_ranges(&die, offset, &base, &begin, &end)) > 0;) {
    // The linker gives the code that it discards the address 0 or 1.
    if (begin > 1 && begin < end) index.try_emplace(begin, end, die);
  }
}

Dwarf_Die* symbolizer_t::find_die(range_index_t& index, address_t address) {
  const auto next = index.upper_bound(address);
  if (next == index.begin()) return nullptr;
  range_t& range = std::prev(next)->second;
  return address < range.end ? &range.die : nullptr;
}

// Functions may be nested in namespaces, classes and, if OpenMP outlined them, other functions.
void symbolizer_t::index_functions(Dwarf_Die parent) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) == DW_TAG_subprogram) add_ranges(child, functions_);
    index_functions(child);
  }
}

std::vector<source_location_t> symbolizer_t::symbolize(address_t address) {
  const elf_module_t::symbol_t* symbol = module_.find_symbol(address);
  source_location_t location{symbol != nullptr ? demangle(symbol->name) : "", "", 0};
  address -= bias_;
  Dwarf_Die* unit = find_die(units_, address);
  if (unit == nullptr) return {location};

  if (Dwarf_Line* line = dwarf_getsrc_die(unit, address)) {
    dwarf_lineno(line, &location.line);
    location.file = resolve_source_path(*unit, dwarf_linesrc(line, nullptr, nullptr));
  }
  if (!std::exchange(is_unit_indexed_[dwarf_dieoffset(unit)], true)) index_functions(*unit);
  std::vector<Dwarf_Die> calls;
  if (Dwarf_Die* function = find_die(functions_, address)) {
    if (symbol == nullptr) location.function = read_function_name(*function);
    find_inlined_calls(*function, address, calls);
  }
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(unit, &files, nullptr);
  std::vector<source_location_t> locations;
  for (Dwarf_Die& call : calls | std::views::reverse) {
    locations.push_back({read_function_name(call), location.file, location.line});
    const char* file = dwarf_filesrc(files, read_number(call, DW_AT_call_file), nullptr, nullptr);
    location.file = resolve_source_path(*unit, file);
    location.line = read_number(call, DW_AT_call_line);
  }
  locations.push_back(location);
  return locations;
}

}  // namespace layerprof::sampler
