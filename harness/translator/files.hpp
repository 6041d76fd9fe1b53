#pragma once

// File access for the host, by direct system calls. No descriptor stays open.

#include <cstdint>
#include <string>
#include <vector>

namespace layerprof::translator {

// Returns an empty string if the file cannot be read.
std::string read_file(const std::string& path);

// Creates the file. On an error, it is missing or incomplete.
void write_file(const std::string& path, std::string_view text);

// Returns the IDs of the process's threads, in ascending order.
std::vector<int> list_thread_ids();

// Removes the first space-separated field from `text`, and returns it.
std::string_view take_field(std::string_view& text);

// Returns the number with which `text` starts, or 0.
std::uint64_t parse_number(std::string_view text, int base = 10);

}  // namespace layerprof::translator
