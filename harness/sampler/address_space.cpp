#include "harness/sampler/address_space.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <utility>

namespace layerprof::sampler {
namespace {

// Every process has the same vDSO, so this copies our own into a file.
int open_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return -1;
  const int fd = memfd_create("vdso", MFD_CLOEXEC);
  const size_t byte_count = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  return write(fd, header, byte_count) < 0 ? -1 : fd;
}

// A file that has replaced the mapped one would give wrong functions. Overlay file systems report
// another inode in a mapping than in stat, so the comparison is with a mapping of our own.
bool has_inode(int fd, ino_t inode) {
  struct stat status{};
  if (inode == 0 || (fstat(fd, &status) == 0 && status.st_ino == inode)) return true;
  void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0);
  std::ifstream maps("/proc/self/maps");
  ino_t mapped_inode = 0;
  for (std::string line, field; std::getline(maps, line);) {
    if (std::stoull(line, nullptr, 16) != reinterpret_cast<address_t>(page)) continue;
    std::istringstream(line) >> field >> field >> field >> field >> mapped_inode;
  }
  munmap(page, 1);
  return mapped_inode == inode;
}

}  // namespace

elf_module_t& open_module(const std::string& path, ino_t inode) {
  static std::map<std::pair<std::string, ino_t>, elf_module_t> modules;
  if (const auto entry = modules.find({path, inode}); entry != modules.end()) return entry->second;
  const bool is_vdso = path == "[vdso]";
  const bool is_file = path.starts_with('/') && !path.starts_with("//");
  int fd = is_vdso ? open_vdso() : is_file ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (fd >= 0 && !has_inode(fd, inode)) close(std::exchange(fd, -1));
  const std::string name = is_vdso ? "linux-vdso.so.1" : is_file ? path : "(generated code)";
  return modules.try_emplace({path, inode}, name, fd).first->second;
}

void address_space_t::add_mapping(const mapping_t& mapping) {
  // Splits the region that contains `address`, so that one begins there.
  const auto split_at = [&](address_t address) {
    const auto next = regions_.lower_bound(address);
    if (next == regions_.begin() || std::prev(next)->second.end <= address) return;
    auto& [begin, region] = *std::prev(next);
    regions_[address] = {region.end, region.file_offset + address - begin, region.module};
    region.end = address;
  };
  split_at(mapping.begin);
  split_at(mapping.end);
  regions_.erase(regions_.lower_bound(mapping.begin), regions_.lower_bound(mapping.end));
  // Generated code has no file, so it keeps its run-time addresses.
  const bool has_file = mapping.inode != 0 || mapping.path == "[vdso]";
  regions_[mapping.begin] = {mapping.end, has_file ? mapping.file_offset : mapping.begin,
                             &open_module(has_file ? mapping.path : "", mapping.inode)};
}

void address_space_t::load_mappings(pid_t pid) {
  std::ifstream maps("/proc/" + std::to_string(pid) + "/maps");
  if (maps.peek() != EOF) regions_.clear();
  for (std::string line; std::getline(maps, line);) {
    if (line[line.find(' ') + 3] != 'x') continue;
    std::istringstream fields(line);
    mapping_t mapping{};
    std::string permissions, device;
    char dash = 0;
    fields >> std::hex >> mapping.begin >> dash >> mapping.end >> permissions >>
        mapping.file_offset >> device >> std::dec >> mapping.inode >> std::ws;
    std::getline(fields, mapping.path);
    constexpr std::string_view deleted = " (deleted)";
    if (mapping.path.ends_with(deleted)) mapping.path.resize(mapping.path.size() - deleted.size());
    add_mapping(mapping);
  }
}

std::optional<code_address_t> address_space_t::resolve(address_t address) const {
  const auto next = regions_.upper_bound(address);
  if (next == regions_.begin() || std::prev(next)->second.end <= address) return std::nullopt;
  const auto& [begin, region] = *std::prev(next);
  return code_address_t{region.module,
                        region.module->to_address(address - begin + region.file_offset)};
}

}  // namespace layerprof::sampler
