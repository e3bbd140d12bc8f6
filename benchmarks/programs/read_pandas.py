"""Read every CSV file in this folder with pandas' defaults, and print the number of rows."""

from pathlib import Path

import pandas

print(sum(len(pandas.read_csv(path)) for path in sorted(Path().glob("*.csv"))))
