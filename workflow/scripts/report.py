"""Draw the datasets' figures, and write the page."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("report")
