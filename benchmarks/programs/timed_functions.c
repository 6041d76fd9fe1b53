// Three functions that time themselves, so that their true time fractions are known.
// `timed_functions ROUNDS` prints the seconds that each took.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static volatile double sink;

#define PHASE(name, step)                                     \
  __attribute__((noinline)) static double name(long count) {  \
    const double start = omp_get_wtime();                     \
    _Pragma("omp parallel for") for (int k = 0; k < 8; ++k) { \
      double x = sink;                                        \
      for (long i = 0; i < count / 8; ++i) x = (step);        \
      sink = x;                                               \
    }                                                         \
    return omp_get_wtime() - start;                           \
  }

PHASE(multiplies, x * 0.999 + 1)
PHASE(divides, x / 1.001 + 1)
PHASE(adds, x + 1)

int main(int argc, char** argv) {
  const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  double seconds[3] = {0, 0, 0};
  for (long round = 0; round < rounds; ++round) {
    seconds[0] += multiplies(500000);
    seconds[1] += divides(100000);
    seconds[2] += adds(200000);
  }
  printf("%g %g %g\n", seconds[0], seconds[1], seconds[2]);
  return 0;
}
