#pragma once

#include <map>

#include "harness/translator/profile.hpp"

namespace layerprof::translator {

// A mapping that is readable and executable.
struct code_region_t {
  uint64_t begin, end;
  uint32_t module;
  uint64_t load_bias;      // an address in memory minus the same address in the module's file
  bool is_mutable;         // its contents can change without a system call
  bool is_system_library;  // libc, libm or the dynamic loader
};

// A cache of the executable mappings in /proc/self/maps.
class code_regions_t {
 public:
  explicit code_regions_t(profile_t& profile) : profile_(profile) {}

  std::optional<code_region_t> find(uint64_t address);
  // Forgets the regions that overlap the range, whose mapping has changed.
  void invalidate(uint64_t begin, uint64_t end);

 private:
  std::optional<code_region_t> read_region(uint64_t address);

  profile_t& profile_;
  std::map<uint64_t, code_region_t> regions_;  // by end
};

}  // namespace layerprof::translator
