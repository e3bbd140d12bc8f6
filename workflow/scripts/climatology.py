"""Average train at some times of the year, or put those means together and smooth them."""

from gridshard.pipeline.stages.fit import Climatology
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Climatology)
