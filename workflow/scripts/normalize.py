"""Fit a dataset's constants from the sketches."""

from gridshard.pipeline.stages.normalize import Normalize
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Normalize)
