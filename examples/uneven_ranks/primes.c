// Counts the primes below N. With "blocks", each rank gets one contiguous range, and the last
// rank's numbers are the most expensive to test. With "cyclic", chunks are assigned round-robin.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_prime(long number) {
  for (long divisor = 2; divisor < number; ++divisor) {
    if (number % divisor == 0) return 0;
  }
  return number > 1;
}

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: primes blocks|cyclic N\n", stderr);
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const int cyclic = strcmp(argv[1], "cyclic") == 0;
  const long end = strtol(argv[2], NULL, 10), chunk_size = 100;
  long local_count = 0, total_count = 0;
  for (long number = 0; number < end; ++number) {
    const long owner = cyclic ? number / chunk_size % ranks : number * ranks / end;
    if (owner == rank) local_count += is_prime(number);
  }
  MPI_Allreduce(&local_count, &total_count, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%ld primes\n", total_count);
  MPI_Finalize();
  return 0;
}
