// Expected: imbalance at 2 threads.
// A cyclic schedule gives all interpolated odd rows to one thread and all copied rows to the other.
#include <string.h>

#include "team.h"

enum { WIDTH = 1280, HEIGHT = 721, FRAME_COUNT = 5, RADIUS = 8 };
static uint8_t field[HEIGHT / 2 + 1][WIDTH], frame[HEIGHT][WIDTH];

static void interpolate_row(int row) {
  const uint8_t *above = field[row / 2], *below = field[row / 2 + 1];
  for (int x = RADIUS; x < WIDTH - RADIUS; ++x) {
    int best_cost = 256, best_shift = 0;
    for (int shift = -RADIUS; shift <= RADIUS; ++shift) {
      const int cost = abs(above[x + shift] - below[x - shift]);
      if (cost < best_cost) {
        best_cost = cost;
        best_shift = shift;
      }
    }
    frame[row][x] = (uint8_t)((above[x + best_shift] + below[x - best_shift]) / 2);
  }
}

int main(void) {
  for (int y = 0; y <= HEIGHT / 2; ++y)
    for (int x = 0; x < WIDTH; ++x) field[y][x] = (uint8_t)(x * 3 + y);
  for (int index = 0; index < FRAME_COUNT; ++index) {
#pragma omp parallel for schedule(static, 1)
    for (int row = 0; row < HEIGHT; ++row) {
      if (row % 2)
        interpolate_row(row);
      else
        memcpy(frame[row], field[row / 2], WIDTH);
    }
    keep_value(frame[index][100]);
  }
  return 0;
}
