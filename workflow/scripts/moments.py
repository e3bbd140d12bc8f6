"""Sketch one block of train."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import moments

if __name__ == "__main__":
    with running("moments") as job:
        moments.run(job)
