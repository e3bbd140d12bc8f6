"""Draw the figures of each source and dataset, and write the page that holds them."""

from pathlib import Path

from gridshard.pipeline.targets.report import Report
from gridshard.runner.scripts import arguments, config_from_stdin

if __name__ == "__main__":
    given = arguments("figure_folder")
    Report(config_from_stdin()).draw(Path(given.figure_folder), given.threads)
