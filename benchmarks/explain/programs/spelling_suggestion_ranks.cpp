// Expected: locks at 2 threads.
// The edit distance is computed inside the critical section that should protect only push_back.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "team.h"

constexpr uint32_t length = 96;
using Phrase = std::array<uint8_t, length>;

static Phrase make_phrase(uint32_t state) {
  Phrase phrase{};
  for (auto& letter : phrase) {
    state = next_random(state);
    letter = static_cast<uint8_t>(state & 15U);
  }
  return phrase;
}

static uint32_t compute_distance(const Phrase& left, const Phrase& right) {
  std::array<uint32_t, length + 1> row{};
  for (uint32_t j = 0; j <= length; ++j) row[j] = j;
  for (const auto letter : left) {
    uint32_t diagonal = row[0]++;
    for (uint32_t j = 0; j < length; ++j) {
      const uint32_t substitution = diagonal + (letter == right[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min(substitution, std::min(diagonal, row[j]) + 1);
    }
  }
  return row[length];
}

int main() {
  constexpr uint32_t phrase_count = 2400;
  const Phrase query = make_phrase(77777);
  std::vector<uint32_t> distances;
#pragma omp parallel for
  for (uint32_t i = 1; i <= phrase_count; ++i) {
    const Phrase candidate = make_phrase(i);
#pragma omp critical
    distances.push_back(compute_distance(query, candidate));
  }
  keep_value(std::ranges::min(distances));
}
