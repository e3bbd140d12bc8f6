"""Write a share of a split's shards."""

from gridshard.pipeline.entry import main

if __name__ == "__main__":
    main("shard")
