"""Fit a dataset's normalization."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import normalize

if __name__ == "__main__":
    with running("normalize") as job:
        normalize.run(job)
