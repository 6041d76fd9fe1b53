// Expected: atomics at 2 threads.
// Each member's energy is added to the total with an atomic update instead of a reduction.
#include <cstdint>
#include <vector>

#include "team.h"

int main() {
  constexpr uint32_t member_count = 4096;
  constexpr int load_count = 1200;
  std::vector<double> strains(member_count);
  for (uint32_t i = 0; i < member_count; ++i) strains[i] = 1e-4 * (1 + (i % 17));
  double energy = 0;
#pragma omp parallel for
  for (int load = 1; load <= load_count; ++load) {
    for (const double strain : strains) {
      const double scaled = strain * load;
#pragma omp atomic
      energy += 0.5 * scaled * scaled;
    }
  }
  keep_value(static_cast<uint32_t>(energy));
}
