#include "harness/tracer/uninstrumented_code.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

namespace layerprof::uninstrumented_code {
namespace {

struct segment_t {
  std::string library;
  std::uintptr_t begin, end;

  bool contains(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - begin < end - begin;
  }
};

// Returns the executable segments of all modules, in load order.
std::vector<segment_t> list_executable_segments() {
  std::vector<segment_t> segments;
  const auto add_segments = [](dl_phdr_info* library, size_t /*size*/, void* output) {
    for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
      const std::uintptr_t begin = library->dlpi_addr + header.p_vaddr;
      static_cast<std::vector<segment_t>*>(output)->push_back(
          {library->dlpi_name, begin - begin % getpagesize(), begin + header.p_memsz});
    }
    return 0;
  };
  dl_iterate_phdr(add_segments, &segments);
  return segments;
}

// The segments loaded at start-up stay executable, because the tracer needs them. Kernels call the
// unsupported functions in them through stubs in their uninstrumented section.
const std::vector<segment_t> system_segments = list_executable_segments();
std::vector<segment_t> uninstrumented_segments;

void set_protection(int protection) {
  for (const segment_t& segment : uninstrumented_segments) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (mprotect(reinterpret_cast<void*>(segment.begin), segment.end - segment.begin, protection) !=
        0)
      throw std::system_error(errno, std::generic_category(), "mprotect of " + segment.library);
  }
}

void find_vtables() {
  const auto find_in_library = [](dl_phdr_info* library, size_t /*size*/, void* /*output*/) {
    if (!std::string_view(library->dlpi_name).contains("/libstdc++.so")) return 0;
    for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (header.p_type != PT_GNU_RELRO) continue;
      vtables_begin = library->dlpi_addr + header.p_vaddr;
      vtables_size = header.p_memsz;
    }
    return 1;
  };
  dl_iterate_phdr(find_in_library, nullptr);
}

}  // namespace

bool is_unsupported_virtual_function(const void* address) {
  const auto has_address = [&](const segment_t& segment) { return segment.contains(address); };
  if (std::ranges::none_of(system_segments, has_address)) return false;
  Dl_info info{};
  dladdr(address, &info);
  const std::string_view symbol = info.dli_sname != nullptr ? info.dli_sname : "";
  // Type names, exception::what() and ctype, which std::endl calls, involve no shared data.
  return !(symbol.starts_with("_ZTS") || symbol.ends_with("4whatEv") ||
           symbol.starts_with("_ZNKSt5ctypeI"));
}

void find_segments() {
  find_vtables();
  std::vector<segment_t> segments = list_executable_segments();
  for (segment_t& segment : std::span(segments).subspan(system_segments.size())) {
    if (segment.library.contains("/libmvec.so")) continue;  // vectorized libm
    void* library = dlopen(segment.library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    const void* start = library != nullptr ? dlsym(library, "layerprof_uninstrumented") : nullptr;
    if (segment.contains(start)) segment.begin = reinterpret_cast<std::uintptr_t>(start);
    uninstrumented_segments.push_back(segment);
  }
}

void disable_execution() {
  set_protection(PROT_READ);
}

void enable_execution() {
  set_protection(PROT_READ | PROT_EXEC);
}

bool contains(const void* address) {
  return std::ranges::any_of(uninstrumented_segments,
                             [&](const segment_t& segment) { return segment.contains(address); });
}

json make_stop_reason(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return {{"kind", "uninstrumented_code"},
          {"library", info.dli_fname},
          {"symbol", info.dli_sname != nullptr ? info.dli_sname : ""}};
}

}  // namespace layerprof::uninstrumented_code
