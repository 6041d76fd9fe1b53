#include "harness/sampler/elf_module.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tuple>

namespace layerprof::sampler {

// Separate debug files are found by build ID and by .gnu_debuglink.
constexpr Dwfl_Callbacks dwfl_callbacks = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                           dwfl_offline_section_address, nullptr};

elf_module_t::elf_module_t(std::string path, int fd)
    : path_(std::move(path)), session_(dwfl_begin(&dwfl_callbacks), dwfl_end) {
  if (fd < 0) return;
  module_ = dwfl_report_elf(session_.get(), path_.c_str(), path_.c_str(), fd, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) {
    close(fd);
    return;
  }
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  size_t segment_count = 0, byte_count = 0;
  elf_getphdrnum(elf, &segment_count);
  for (int index = 0; index < static_cast<int>(segment_count); ++index) {
    GElf_Phdr segment{};
    gelf_getphdr(elf, index, &segment);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      code_segments_.push_back(segment);
    }
  }
  const char* bytes = elf_rawfile(elf, &byte_count);
  contents_ = {reinterpret_cast<const unsigned char*>(bytes), byte_count};
}

address_t elf_module_t::to_address(std::uint64_t file_offset) const {
  for (const GElf_Phdr& segment : code_segments_) {
    if (file_offset - segment.p_offset < segment.p_filesz) {
      return file_offset - segment.p_offset + segment.p_vaddr;
    }
  }
  return file_offset;
}

std::span<const unsigned char> elf_module_t::read_code(address_t address) const {
  for (const GElf_Phdr& segment : code_segments_) {
    const std::uint64_t offset = address - segment.p_vaddr;
    if (offset < segment.p_filesz && segment.p_offset + segment.p_filesz <= contents_.size()) {
      return contents_.subspan(segment.p_offset + offset, segment.p_filesz - offset);
    }
  }
  return {};
}

const elf_module_t::symbol_t* elf_module_t::find_symbol(address_t address) {
  if (!symbols_) symbols_ = load_symbols();
  const auto next = std::ranges::upper_bound(*symbols_, address, {}, &symbol_t::begin);
  return next != symbols_->begin() && address < next[-1].end ? &next[-1] : nullptr;
}

std::vector<elf_module_t::symbol_t> elf_module_t::load_symbols() const {
  std::vector<symbol_t> symbols;
  const int symbol_count = module_ != nullptr ? dwfl_module_getsymtab(module_) : 0;
  for (int index = 1; index < symbol_count; ++index) {
    GElf_Sym symbol{};
    GElf_Addr begin = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &begin, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      symbols.push_back({begin, begin + symbol.st_size, name});
    }
  }
  // Of aliases, the one that callers write is kept: `malloc`, not `__libc_malloc`.
  std::ranges::sort(symbols, {}, [](const symbol_t& symbol) {
    return std::tuple(symbol.begin, std::strspn(symbol.name, "_"), std::strlen(symbol.name));
  });
  symbols.erase(std::ranges::unique(symbols, {}, &symbol_t::begin).begin(), symbols.end());
  return symbols;
}

}  // namespace layerprof::sampler
