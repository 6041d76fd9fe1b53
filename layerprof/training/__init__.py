"""Trains a model on a data set: config -> data -> epochs -> history, weights and graphs."""

from layerprof.training.run import Training, train

__all__ = ["Training", "train"]
