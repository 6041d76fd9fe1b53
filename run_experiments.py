"""`python run_experiments.py CONFIG` is `layerprof run CONFIG`."""

import sys

from layerprof.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
