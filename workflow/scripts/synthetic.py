"""Write a year of made-up weather."""

from pathlib import Path

from gridshard.runner.scripts import arguments
from gridshard.synthetic import write_year

if __name__ == "__main__":
    given = arguments("path", "year")
    write_year(Path(given.path), int(given.year))
