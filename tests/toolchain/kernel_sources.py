"""Generates kernels for tests. All have the same preamble, so they share a precompiled header."""

from pathlib import Path

from layerprof.api import starter

CORRECT_BODY = """
  layer.grads_out.clear();
  layer.set_act_grad();
  for (size_t n = 0; n < layer.outputs(); ++n) {
    for (size_t b = 0; b < layer.batch(); ++b) {
      for (size_t i = 0; i < layer.inputs(); ++i) {
        layer.grads_out(b, i) += layer.act_grad(b, n) * layer.weights(n, i);
      }
    }
  }
"""
PREAMBLE = """#include <algorithm>
#include <cmath>

#include "layers/fc/fc_layer.hpp"
using namespace layerprof;
"""


def write_kernel(path, epilogue="", params=(), declarations=""):
    """Write a correct variant `mine` of fc's calc_grads that ends with the code in `epilogue`."""
    registration = starter.generate_registration("fc_layer_t", "calc_grads", "mine", list(params))
    signature = "template <class T>\nvoid calc_grads(fc_layer_t<T>& layer)"
    function = f"{signature} {{{CORRECT_BODY}{epilogue}\n}}"
    Path(path).write_text(f"{PREAMBLE}{declarations}\n{function}\n{registration}", "utf-8")
    return Path(path).absolute()


def find_line_number(path, text):
    """Return the number of the first line of `path` that contains `text`."""
    lines = Path(path).read_text("utf-8").split("\n")
    return next(number for number, line in enumerate(lines, 1) if text in line)
