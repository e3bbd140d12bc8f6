"""Fit a dataset's normalization."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("normalize")
