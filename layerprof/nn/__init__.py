"""The C++ layers and models, on NumPy arrays or inside a PyTorch model.

Images in NumPy arrays have the shape (batch, y, x, z).
"""

from layerprof.nn.conversion import convert
from layerprof.nn.layers import Conv, Dropout, Fc, Layer, Pool, Relu, Softmax
from layerprof.nn.model import Model, Score
from layerprof.nn.options import isas

__all__ = [
    "Conv",
    "Dropout",
    "Fc",
    "Layer",
    "Model",
    "Pool",
    "Relu",
    "Score",
    "Softmax",
    "convert",
    "isas",
]
