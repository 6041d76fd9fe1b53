// Expected: dependency_chain at 1 thread.
// One accumulator carries a multiplication and an addition through every day of a vehicle.
#include "team.h"

enum { DAY_COUNT = 1500, VEHICLE_COUNT = 14000 };
static double survival_rates[DAY_COUNT], costs[DAY_COUNT];

static double compute_expected_cost(double disposal_cost) {
  double cost = disposal_cost;
  for (int day = DAY_COUNT - 1; day >= 0; --day) cost = cost * survival_rates[day] + costs[day];
  return cost;
}

int main(void) {
  for (int day = 0; day < DAY_COUNT; ++day) {
    survival_rates[day] = 1 - 1e-6 * day;
    costs[day] = 4 + day % 7;
  }
  double total = 0;
#pragma omp parallel for reduction(+ : total)
  for (int vehicle = 0; vehicle < VEHICLE_COUNT; ++vehicle)
    total += compute_expected_cost(500 + vehicle);
  keep_value((uint32_t)total);
  return 0;
}
