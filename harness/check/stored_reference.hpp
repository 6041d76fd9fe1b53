#pragma once

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/workloads/buffer.hpp"

namespace layerprof {

// Where the workers of a run share the results of a deterministic reference.
struct reference_location_t {
  std::string directory{};  // empty if the results must not be shared
  std::string key{};        // with the contents of the read-only buffers, it determines the results
};

// A file with the result buffers of one run of a reference. An I/O error only causes another run.
class stored_reference_t {
 public:
  stored_reference_t(const reference_location_t& location, const std::vector<size_t>& input_hashes,
                     std::vector<buffer_t> buffers)
      : results_(std::move(buffers)) {
    constexpr size_t max_bytes = 1 << 24;
    std::erase_if(results_, [](const buffer_t& buffer) { return !buffer.is_result(); });
    for (const buffer_t& buffer : results_) bytes_ += buffer.bytes();
    if (location.directory.empty() || bytes_ > max_bytes) return;
    std::string key = location.key;
    for (const size_t hash : input_hashes) key.append(" ").append(std::to_string(hash));
    path_ = location.directory + "/" + std::to_string(std::hash<std::string>{}(key));
  }

  // Fills the result buffers from the file, and returns true. Otherwise calls `compute` to fill
  // them. Concurrent workers wait for the first one's result, which takes no longer than their own.
  bool load_or_compute(const std::function<void()>& compute) const {
    const auto close_file = [](std::FILE* file) { static_cast<void>(std::fclose(file)); };
    const std::unique_ptr<std::FILE, decltype(close_file)> lock_file(
        path_.empty() ? nullptr : std::fopen((path_ + ".lock").c_str(), "we"));
    if (lock_file) flock(fileno(lock_file.get()), LOCK_EX);
    if (load()) return true;
    const auto start = std::chrono::steady_clock::now();
    compute();
    store(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return false;
  }

 private:
  // Returns whether the file had exactly the size of the result buffers.
  bool load() const {
    std::ifstream file(path_, std::ios::binary);
    for (const buffer_t& buffer : results_)
      file.read(static_cast<char*>(buffer.data), get_size(buffer));
    return file.is_open() && file.good() && file.peek() == EOF;
  }

  // Writes the result buffers, if computing them took far longer than reading them would.
  void store(double reference_seconds) const {
    constexpr double min_seconds = 1e-3, seconds_per_byte = 5e-9;
    const double max_cheap_seconds = min_seconds + seconds_per_byte * static_cast<double>(bytes_);
    if (path_.empty() || reference_seconds < max_cheap_seconds) return;
    rlimit file_size{};  // exceeding this limit would raise SIGXFSZ
    if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur != RLIM_INFINITY) return;

    const std::string temporary_path = path_ + "." + std::to_string(getpid());
    std::ofstream file(temporary_path, std::ios::binary);
    for (const buffer_t& buffer : results_)
      file.write(static_cast<const char*>(buffer.data), get_size(buffer));
    file.close();
    if (file.good()) std::rename(temporary_path.c_str(), path_.c_str());
  }

  static std::streamsize get_size(const buffer_t& buffer) {
    return static_cast<std::streamsize>(buffer.bytes());
  }

  std::vector<buffer_t> results_;
  size_t bytes_ = 0;
  std::string path_;  // empty if the results are not shared
};

}  // namespace layerprof
