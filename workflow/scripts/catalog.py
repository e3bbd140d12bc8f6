"""Scan the input and plan every other job."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import catalog

if __name__ == "__main__":
    with running("catalog") as job:
        catalog.run(job)
