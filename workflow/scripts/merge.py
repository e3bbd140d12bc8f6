"""Add up a source's sketches."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import merge

if __name__ == "__main__":
    with running("merge") as job:
        merge.run(job)
