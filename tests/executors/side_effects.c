// Appends its results to results.log, and reports there if another copy of it is running.

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

int main(void) {
  const int overlaps = flock(open("running.lock", O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB) != 0;
  volatile double denormal = 1e-310;
  volatile NUMBER increment = 1e-17;
  NUMBER sum = 1;
  double denormal_sum = 0;
  for (int step = 0; step < 100000; ++step) {
    sum += increment;
    denormal_sum = denormal_sum * 0.5 + denormal;
  }
  usleep(20000);
  FILE* log_file = fopen("results.log", "a");
  fprintf(log_file, "overlaps=%d %g %g\n", overlaps, (double)(sum - 1), denormal_sum);
  return fclose(log_file);
}
