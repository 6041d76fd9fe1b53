// libc has a function of this name too, which is uninstrumented.
extern "C" void step(const double* in, double* out, int count) {
#pragma omp parallel for
  for (int k = 0; k < count; ++k) out[k] = in[k] + in[k];
}
