"""Write a share of a split's shards."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import shard

if __name__ == "__main__":
    with running("shard") as job:
        shard.run(job)
