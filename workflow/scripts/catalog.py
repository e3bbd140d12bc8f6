"""Scan the input and plan every other job."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("catalog")
