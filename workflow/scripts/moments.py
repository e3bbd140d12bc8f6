"""Sketch each channel of one block. On the way, cut the patches and write the store that datasets want."""

from gridshard.pipeline.stages.moments import Moments
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Moments)
