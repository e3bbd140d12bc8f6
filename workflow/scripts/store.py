"""Copy input into .npy files."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import store

if __name__ == "__main__":
    with running("store") as job:
        store.run(job)
