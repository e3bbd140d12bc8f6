"""Sketch one block of train."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("moments")
