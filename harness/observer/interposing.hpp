#pragma once

#include <dlfcn.h>
#include <link.h>

#include <initializer_list>
#include <string_view>
#include <vector>

namespace layerprof {

// Returns the definition of `name` that the calling library interposes, or null. RTLD_NEXT does not
// search libraries that were opened locally with dlopen, so the fallback searches loaded libraries
// whose file names start with one of `library_prefixes`.
inline void* find_next_definition(const char* name,
                                  std::initializer_list<std::string_view> library_prefixes) {
  if (void* function = dlsym(RTLD_NEXT, name)) return function;
  std::vector<const char*> paths;
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* user_data) {
    static_cast<std::vector<const char*>*>(user_data)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  for (const char* path : paths) {
    const std::string_view file = path;
    for (const std::string_view prefix : library_prefixes) {
      if (!file.substr(file.rfind('/') + 1).starts_with(prefix)) continue;
      if (void* function = dlsym(dlopen(path, RTLD_NOLOAD | RTLD_LAZY), name)) return function;
    }
  }
  return nullptr;
}

}  // namespace layerprof
