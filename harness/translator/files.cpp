#include "harness/translator/files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "harness/translator/system.hpp"

namespace layerprof::translator {

std::string read_file(const std::string& path) {
  std::string text;
  const int64_t file = invoke(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 4096> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int64_t bytes = 0; (bytes = invoke(SYS_read, file, buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), bytes);
  invoke(SYS_close, file);
  return text;
}

void write_file(const std::string& path, std::string_view text) {
  const int64_t file =
      invoke(SYS_open, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return;
  for (int64_t bytes = 0; (bytes = invoke(SYS_write, file, text.data(), text.size())) > 0;)
    text.remove_prefix(bytes);
  invoke(SYS_close, file);
}

std::vector<int> list_thread_ids() {
  std::vector<int> ids;
  const int64_t directory = invoke(SYS_open, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return ids;
  alignas(dirent64) std::array<char, 4096> buffer{};
  for (int64_t bytes = 0;
       (bytes = invoke(SYS_getdents64, directory, buffer.data(), buffer.size())) > 0;) {
    for (int64_t offset = 0; offset < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[offset]);
      if (const uint64_t id = parse_number(entry->d_name); id != 0)
        ids.push_back(static_cast<int>(id));
      offset += entry->d_reclen;
    }
  }
  invoke(SYS_close, directory);
  std::ranges::sort(ids);
  return ids;
}

std::string_view take_field(std::string_view& text) {
  const std::string_view field = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.find_first_not_of(' ', field.size()), text.size()));
  return field;
}

uint64_t parse_number(std::string_view text, int base) {
  uint64_t number = 0;
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number, base);
  return number;
}

}  // namespace layerprof::translator
