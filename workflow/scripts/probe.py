"""Feed each dataset to a small TensorFlow model."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("probe")
