"""Publish a dataset."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import manifest

if __name__ == "__main__":
    with running("manifest") as job:
        manifest.run(job)
