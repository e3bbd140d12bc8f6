"""Add up a source's sketches."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("merge")
