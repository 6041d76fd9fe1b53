#include "harness/worker/serve_points.hpp"

int main(int argc, char** argv) {
  return layerprof::serve_points(argc, argv);
}
