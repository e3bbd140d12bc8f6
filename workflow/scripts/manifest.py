"""Publish a dataset."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("manifest")
