"""Work out the weights from one grid to another."""

from gridshard.pipeline.stages.fit import Weights
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Weights)
