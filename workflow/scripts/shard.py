"""Put a split's samples in their stored order."""

from gridshard.pipeline.stages.shard import Shard
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Shard)
