#pragma once

#include <elfutils/libdwfl.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "harness/sampler/registers.hpp"

namespace layerprof::sampler {

// An executable or shared library. Its addresses are those in the file, without a load bias.
class elf_module_t {
 public:
  struct symbol_t {
    address_t begin, end;
    const char* name;
  };

  // Takes ownership of `fd`, which keeps the contents readable if `path` is deleted or replaced.
  // If `fd` is negative or not an ELF file, the module has no symbols and no unwind tables.
  elf_module_t(std::string path, int fd);

  const std::string& path() const { return path_; }
  Dwfl_Module* handle() const { return module_; }  // may be null

  // Returns the address of the executable byte at `file_offset`.
  address_t to_address(std::uint64_t file_offset) const;

  // Returns the file's bytes from `address` to the end of its executable segment.
  std::span<const unsigned char> read_code(address_t address) const;

  // Returns the function symbol that covers `address`, or null.
  const symbol_t* find_symbol(address_t address);

 private:
  std::vector<symbol_t> load_symbols() const;

  std::string path_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
  Dwfl_Module* module_ = nullptr;
  std::vector<GElf_Phdr> code_segments_;
  std::span<const unsigned char> contents_;
  std::optional<std::vector<symbol_t>> symbols_;  // sorted by address
};

}  // namespace layerprof::sampler
