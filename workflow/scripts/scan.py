"""Read the headers of a part of a large archive."""

from gridshard.pipeline.stages.scan import Scan
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(Scan)
