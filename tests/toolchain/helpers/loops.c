// Valid C that does not compile as C++, because of `restrict`.

#include <stdlib.h>

// The linker would put a hot function before all others.
__attribute__((hot)) void scale_in_c(const double* restrict in, double* restrict out, int count) {
#pragma omp parallel for
  for (int k = 0; k < count; ++k) out[k] = 2 * in[k];
}

static volatile int last;

void race_in_c(void) {
#pragma omp parallel
  last = 1;
}

static int compare(const void* a, const void* b) {
  return *(const int*)a - *(const int*)b;
}

void sort_in_c(void) {
  int values[] = {3, 1, 2};
  qsort(values, 3, sizeof(int), compare);
}
