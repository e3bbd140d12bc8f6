"""Copy input into .npy files."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("store")
