"""Tables of stations, beside reading them with pandas."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
from timing import Row, Setting, gridshard, program

STATIONS, STEPS = 1000, 10_000
CONFIG = {
    "sources": {"s": {"files": "*.csv", "missing": "fill"}},
    "datasets": {"d": {"kind": "windows", "fields": {"x": {}}, "format": "memmap"}},
}


def write_table(path: Path, steps: np.ndarray, stations: np.ndarray) -> None:
    """Hourly rows of three variables, of which one has holes."""
    random = np.random.default_rng([steps[0], stations[0]])
    step, station = (axis.ravel() for axis in np.meshgrid(steps, stations, indexing="ij"))
    columns = {
        "time": np.datetime64("2000-01-01T00:00:00") + 3600 * step,
        "station": pyarrow.array([f"{number:05}" for number in range(STATIONS)]).take(station),
        "lat": (35 + station % 97 * 0.3117).round(4),
        "lon": (station % 89 * 0.4213).round(4),
        "t2m": random.normal(283, 8, len(step)).round(2),
        "pressure": random.normal(1013, 9, len(step)).round(1),
        "wind": pyarrow.array(random.gamma(2, 2, len(step)).round(1), mask=random.random(len(step)) < 0.02),
    }
    pyarrow.csv.write_csv(pyarrow.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_tables(folder: Path, steps: int, by_time: int, by_station: int) -> list[Path]:
    folder.mkdir()
    for n, own_steps in enumerate(np.array_split(np.arange(steps), by_time)):
        for m, stations in enumerate(np.array_split(np.arange(STATIONS), by_station)):
            write_table(folder / f"{n:03}_{m:04}.csv", own_steps, stations)
    return sorted(folder.iterdir())


def ten_million_rows(setting: Setting) -> Iterator[Row]:
    layouts = {"one file": (1, 1), "20 files, by time": (20, 1), "1,000 files, by station": (1, STATIONS)}
    for n, (layout, parts) in enumerate(layouts.items()):
        paths = write_tables(folder := setting.folder / str(n), STEPS, *parts)
        ours, theirs = setting.alternate(
            partial(gridshard, CONFIG, folder), partial(program, "read_pandas", folder), inputs=paths
        )
        assert theirs.said == STATIONS * STEPS
        yield Row(f"ten million rows of CSV to a dataset, {layout}", "`pandas.read_csv`", ours, theirs)


def more_tables(setting: Setting) -> Iterator[Row]:
    """Each file has half a million rows. The peak of memory is what to look at."""
    folders = {count: setting.folder / str(count) for count in (80, 20)}
    paths = [path for count, own in folders.items() for path in write_tables(own, 500 * count, count, 1)]
    config = CONFIG | {"block_size": "50MB"}  # so that both have whole blocks
    more, fewer = setting.alternate(
        *(partial(gridshard, config, own) for own in folders.values()), inputs=paths
    )
    yield Row("80 files of CSV to a dataset", "20 files", more, fewer)
