// Expected: fork_join at 2 threads.
// A parallel region starts for every product of a 12 by 12 matrix and a vector.
#include "team.h"

enum { JOINT_COUNT = 12, POSE_COUNT = 34000 };
static double jacobian[JOINT_COUNT][JOINT_COUNT];

static void multiply_jacobian(const double* rates, double* velocities) {
#pragma omp parallel for
  for (int row = 0; row < JOINT_COUNT; ++row) {
    double sum = 0;
    for (int column = 0; column < JOINT_COUNT; ++column)
      sum += jacobian[row][column] * rates[column];
    velocities[row] = sum;
  }
}

int main(void) {
  double rates[JOINT_COUNT], velocities[JOINT_COUNT];
  for (int row = 0; row < JOINT_COUNT; ++row)
    for (int column = 0; column < JOINT_COUNT; ++column)
      jacobian[row][column] = 1.0 / (1 + row + column);
  for (int pose = 0; pose < POSE_COUNT; ++pose) {
    for (int joint = 0; joint < JOINT_COUNT; ++joint) rates[joint] = 0.01 * (pose + joint);
    multiply_jacobian(rates, velocities);
    keep_value((uint32_t)velocities[0]);
  }
  return 0;
}
