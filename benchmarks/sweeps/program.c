// A program with a serial phase and a parallel one. Its argument is the number of iterations.

#include <stdio.h>
#include <stdlib.h>

static double iterate_map(double value, long count) {
  for (long k = 0; k < count; ++k) value = 3.9 * value * (1 - value);
  return value;
}

int main(int argc, char** argv) {
  const long count = argc > 1 ? strtol(argv[1], NULL, 10) / 80 : 0;
  double sum = iterate_map(0.3, 16 * count);
#pragma omp parallel for reduction(+ : sum)
  for (int task = 0; task < 64; ++task) sum += iterate_map(0.1 + 0.01 * task, count);
  printf("%f\n", sum);
  return 0;
}
