#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/sampler/elf_module.hpp"

namespace layerprof::sampler {

struct source_location_t {
  std::string function;  // demangled; empty if no symbol covers the address
  std::string file;      // empty, and `line` is 0, without line tables
  int line = 0;
};

// Maps the addresses of one module to functions and source lines.
class symbolizer_t {
 public:
  explicit symbolizer_t(elf_module_t& module);

  // Returns the location of `address`, and then the call site of each inlined function around it.
  // The result is never empty, and its last entry is in the function that has the stack frame.
  std::vector<source_location_t> symbolize(address_t address);

 private:
  struct range_t {
    address_t end;
    Dwarf_Die die;
  };
  using range_index_t = std::map<address_t, range_t>;  // by first address

  static void add_ranges(Dwarf_Die die, range_index_t& index);
  static Dwarf_Die* find_die(range_index_t& index, address_t address);
  void index_functions(Dwarf_Die parent);

  elf_module_t& module_;
  Dwarf_Addr bias_ = 0;
  // libdw's own look-up needs .debug_aranges, which Clang omits, and scans a unit for each address.
  range_index_t units_, functions_;
  std::map<Dwarf_Off, bool> is_unit_indexed_;
};

}  // namespace layerprof::sampler
