"""Write a year of made-up weather."""

import argparse
from pathlib import Path

from gridshard.synthetic import write_year

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("year", type=int)
    arguments = parser.parse_args()
    write_year(arguments.path, arguments.year)
