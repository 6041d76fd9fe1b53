#pragma once

// Reads a knapsack problem: "count capacity", then a "weight profit" line per object.

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

using profit_t = std::int32_t;

struct objects_t {
  std::size_t capacity = 0;
  std::vector<profit_t> weights, profits;
};

class objects_reader_t {
 public:
  explicit objects_reader_t(const std::string& path) : path_(path), file_(path) {
    if (!file_) throw std::invalid_argument(path + " cannot be read");
  }

  objects_t read() {
    if (!read_pair("count capacity")) throw make_error("there is no \"count capacity\" line");
    const std::size_t count = pair_[0];
    objects_t objects;
    objects.capacity = pair_[1];
    std::int64_t total = 0;
    while (read_pair("weight profit")) {
      objects.weights.push_back(pair_[0]);
      objects.profits.push_back(pair_[1]);
      total += pair_[1];
    }
    if (objects.weights.size() != count) {
      throw make_error("the header declares " + std::to_string(count) +
                       " objects, but the file has " + std::to_string(objects.weights.size()));
    }
    if (count == 0) throw make_error("the file has no objects");
    if (total > max_value)
      throw make_error("the profits add up to more than " + std::to_string(max_value));
    return objects;
  }

 private:
  static constexpr profit_t max_value = std::numeric_limits<profit_t>::max();

  // Reads the next line into pair_, skipping empty lines, # comments and titles before the data.
  bool read_pair(const std::string& format) {
    for (std::string line; std::getline(file_, line);) {
      if (++line_number_ == 1 && line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      if (line.find('\0') != std::string::npos) throw make_error("the file is not UTF-8 text");
      line = line.substr(0, line.find('#'));
      std::ranges::replace_if(line, [](char c) { return c == ',' || c == ';'; }, ' ');
      std::istringstream fields(line);
      if ((fields >> std::ws).eof() || (!started_ && std::isalpha(fields.peek()) != 0)) continue;
      started_ = true;
      fields >> pair_[0] >> pair_[1];
      if (!fields || pair_[0] < 0 || pair_[1] < 0 || !(fields >> std::ws).eof()) {
        throw make_error("line " + std::to_string(line_number_) + " must be \"" + format +
                         "\", two integers from 0 to " + std::to_string(max_value));
      }
      return true;
    }
    return false;
  }

  std::invalid_argument make_error(const std::string& message) const {
    return std::invalid_argument(path_ + ": " + message);
  }

  std::string path_;
  std::ifstream file_;
  std::size_t line_number_ = 0;
  bool started_ = false;
  std::array<profit_t, 2> pair_{};
};
