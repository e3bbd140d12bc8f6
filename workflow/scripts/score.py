"""Add up the terms of every score over one block of a forecast's starts."""

from gridshard.pipeline.stages.score import Score
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Score)
