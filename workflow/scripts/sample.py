"""Cut one block's samples into a spool."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("sample")
