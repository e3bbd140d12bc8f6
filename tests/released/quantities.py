"""The input of format-3, which has the forms that release 1.2 added. Run here, it builds that folder."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.append(str(Path(__file__).parent.parent))
from released.archive import field, in_both_formats
from support import build, write

import gridshard

STEPS = 8
KELVIN, RAIN = 250 + field(STEPS, 2, 4, 6), field(STEPS, 4, 6) % 5
DIRECTION, SOIL = (340 + field(STEPS, 4, 6) % 40) % 360, field(STEPS, 4, 6) % 3
OBSERVED = field(STEPS, 2)
SOURCES = {
    "air": {
        "files": "air_*.nc",
        "treat_as": {"wdir": "direction", "soil": "class", "tp": {"amount": "6h"}},
        "transforms": [{"convert": {"t": "degC"}}, {"to_levels": {"levels": [675]}}],
    },
    "observed": {"files": "stations.csv", "table": {"time": "date", "station": "id"}},
}
DATASETS = {
    "weather": {
        "kind": "windows",
        "fields": {
            "x": {"source": "air"},
            "y": {
                "source": "air",
                "offsets": ["6h"],
                "difference": {"step": "6h", "except": ["tp", "soil"]},
                "bounds": {"tp": [0, None]},
            },
        },
    },
    "stations": {"kind": "windows", "fields": {"x": {"source": "observed"}}},
}


def write_files():
    """Two files in a calendar without leap years, and a table of two stations."""
    attrs = {"t": {"units": "K"}, "tp": {"units": "mm"}, "wdir": {"units": "degree"}}
    for part in np.split(np.arange(STEPS), 2):
        write(
            f"air_{part[0]}.nc",
            {"t": KELVIN[part], "tp": RAIN[part], "wdir": DIRECTION[part], "soil": SOIL[part]},
            6.0 * part,
            calendar="noleap",
            extra={"level": ([500, 850], {"units": "hPa"})},
            attrs=attrs,
        )
    rows = (
        f"2000-01-0{step + 1},{name},{50 + n},{8 + n},{OBSERVED[step, n]}"
        for step in range(STEPS)
        for n, name in enumerate(["007", "Brno"])
    )
    Path("stations.csv").write_text("\n".join(["date,id,lat,lon,snow", *rows]))


def make():
    target = Path(__file__).parent.resolve() / "format-3"
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files()
        with mock.patch("gridshard.layouts.input_list.MOST_IN_THE_MANIFEST", 1):
            build({"sources": SOURCES, "datasets": in_both_formats(DATASETS)})
        for name in "datasets", "sources":
            shutil.copytree(f"results/{name}", target / name)
        gridshard.open("results/datasets/weather").save_preprocessor(target / "weather.gridshard")


if __name__ == "__main__":
    make()
