"""The implementation of `layerprof.nn.convert`. These modules import PyTorch."""
