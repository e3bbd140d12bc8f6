"""Feed each dataset to a small TensorFlow model."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import probe

if __name__ == "__main__":
    with running("probe") as job:
        probe.run(job)
