"""Put a dataset's manifest together, and write its small files."""

from gridshard.pipeline.stages.describe import Describe
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Describe)
