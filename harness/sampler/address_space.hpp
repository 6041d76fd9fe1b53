#pragma once

#include <sys/types.h>

#include <compare>
#include <map>
#include <string>

#include "harness/sampler/elf_module.hpp"

namespace layerprof::sampler {

// A position in the code that does not depend on where its module was loaded.
struct code_address_t {
  elf_module_t* module;
  address_t address;

  auto operator<=>(const code_address_t&) const = default;
};

// An executable mapping, as the kernel reports it.
struct mapping_t {
  address_t begin, end;
  std::uint64_t file_offset;
  ino_t inode;
  std::string path;
};

// The executable mappings of one process at one time.
class address_space_t {
 public:
  // Replaces whatever was mapped at those addresses. Opens the file, if no process has yet.
  void add_mapping(const mapping_t& mapping);

  // Replaces all mappings with those that /proc lists for `pid`.
  void load_mappings(pid_t pid);

  // Returns nothing if `address` is in no executable mapping.
  std::optional<code_address_t> resolve(address_t address) const;

 private:
  struct region_t {
    address_t end;
    std::uint64_t file_offset;
    elf_module_t* module;
  };
  std::map<address_t, region_t> regions_;  // by first address
};

// Returns the module of the file at `path`. It has no contents if that is not the file `inode`.
elf_module_t& open_module(const std::string& path, ino_t inode = 0);

}  // namespace layerprof::sampler
