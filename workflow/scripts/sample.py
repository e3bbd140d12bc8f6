"""Cut one block's samples into a spool."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import sample

if __name__ == "__main__":
    with running("sample") as job:
        sample.run(job)
