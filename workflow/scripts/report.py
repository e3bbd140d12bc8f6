"""Draw the datasets' figures, and write the page."""

from gridshard.pipeline.job import running
from gridshard.pipeline.stages import report

if __name__ == "__main__":
    with running("report") as job:
        report.run(job)
