"""GRIB: to a store in each common packing, the scan of its headers, and a few messages from a server."""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import eccodes
import numpy as np
import xarray
from archives import frame
from timing import Cost, Row, Setting, added, gridshard, measure, program

import gridshard as library

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import serving

SHAPE = (721, 1440)
VARIABLES = ("10u", "10v", "2t", "2d", "msl", "sp")
STORE = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "normalize": {"method": "zscore"}}
# Each with its edition, ecCodes' name for it, and the hours in a file. JPEG 2000 is very slow.
PACKINGS = {
    "GRIB 1, simple packing": (1, "grid_simple", 24),
    "GRIB 2, CCSDS": (2, "grid_ccsds", 12),
    "GRIB 2, complex packing": (2, "grid_complex_spatial_differencing", 12),
    "GRIB 2, JPEG 2000": (2, "grid_jpeg", 2),
}
FILES, FEW_FILES = 10, 2


def template(edition: int, packing: str, values: np.ndarray) -> int:
    """A global message of 16 bits a value. Copies of it with other keys are quicker to make than to pack."""
    (rows, columns), handle = (
        values.shape,
        eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}"),
    )
    keys = {"Nj": rows, "Ni": columns, "bitsPerValue": 16}
    keys |= {"latitudeOfFirstGridPointInDegrees": 90, "latitudeOfLastGridPointInDegrees": -90}
    keys |= {
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 360 - 360 / columns,
    }
    keys |= {"iDirectionIncrementInDegrees": 360 / columns, "jDirectionIncrementInDegrees": 180 / (rows - 1)}
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, values.ravel().astype("f8"))
    eccodes.codes_set(handle, "packingType", packing)
    return handle


def dated(handle: int, hour: int, **keys: object) -> bytes:
    for key, value in (keys | {"dataDate": 20200101 + hour // 24, "dataTime": hour % 24 * 100}).items():
        eccodes.codes_set(handle, key, value)
    return eccodes.codes_get_message(handle)


def write_archive(folder: Path, edition: int, packing: str, hours: int) -> list[Path]:
    folder.mkdir()
    # Sums of noise are smooth, so that they pack as weather does.
    fields = [template(edition, packing, frame(n, n, SHAPE).cumsum(0).cumsum(1)) for n in range(7)]
    for n in range(FILES):
        with (folder / f"{n}.grib").open("wb") as file:
            for hour in range(n * hours, (n + 1) * hours):
                for m, name in enumerate(VARIABLES):
                    file.write(dated(fields[(hour + m) % len(fields)], hour, level=0, shortName=name))
    for handle in fields:
        eccodes.codes_release(handle)
    return sorted(folder.iterdir())


def write_zeros(folder: Path, maps: int) -> Cost:
    """Time `dd` writing a file as large as a 16-bit store of this many maps, to show what writing costs."""
    cost = measure(
        ["dd", "if=/dev/zero", "of=zeros", f"bs={2 * SHAPE[0] * SHAPE[1]}", f"count={maps}"], folder
    )
    (folder / "zeros").unlink()
    return cost


def to_store(setting: Setting) -> Iterator[Row]:
    for title, (edition, packing, hours) in PACKINGS.items():
        paths = write_archive(folder := setting.folder / packing, edition, packing, hours)
        programs, cdo_runs = [], []
        for own in paths[:FEW_FILES], paths:
            config = {
                "sources": {"s": {"files": list(map(str, own))}},
                "datasets": {"d": STORE | {"precision": 16}},
            }
            # cdo makes the 16 bits in one pass, and the statistics in another.
            cdo = "cdo -s -O -f nc2 pack -mergetime $@ cdo.nc && cdo -s -O timstd -mergetime $@ std.grib"
            programs += [
                partial(gridshard, config, folder),
                partial(write_zeros, folder, len(own) * hours * len(VARIABLES)),
                partial(program, "decode_grib", folder, *own),
            ]
            cdo_runs.append(partial(measure, ["sh", "-c", cdo, "cdo", *own], folder))
        costs = setting.alternate(*programs, inputs=paths)
        ours, writing, floor = map(added, costs[3:], costs[:3])
        few, many = replace(setting, repeats=1).alternate(*cdo_runs, inputs=paths)  # it takes minutes
        peer = added(many, few)
        assert floor.said == FILES * hours * len(VARIABLES) * SHAPE[0] * SHAPE[1]
        sample = (data := library.open(folder / "results/datasets/d"))[0]
        with xarray.open_dataset(folder / "cdo.nc") as converted:
            found = data.denormalize("x", sample["x"])[0, VARIABLES.index("2t")]
            expected = converted["2t"][int(sample["index"])].squeeze()
            assert np.allclose(found, expected, atol=np.ptp(found) / 1000), "cdo's values differ"
        size = sum(path.stat().st_size for path in paths[FEW_FILES:]) / 1e9
        work = f"{size:.1f} GB more of {title}, to a 16-bit store with statistics"
        yield Row(work, "ecCodes only decoding it, on all cores", ours, floor)
        yield Row("the same", "`dd` only writing as many bytes", ours, writing)
        yield Row("the same", "`cdo pack` and `cdo timstd`", replace(ours, runs=()), replace(peer, runs=()))
        shutil.rmtree(folder)


def scan(setting: Setting) -> Iterator[Row]:
    paths = write_archive(setting.folder / "input", *PACKINGS["GRIB 1, simple packing"])

    def timed(reader: str) -> Cost:
        cost = program("scan_grib", setting.folder, reader, *paths)
        assert cost.said[1] == FILES * 24 * len(VARIABLES)
        return replace(cost, seconds=cost.said[0])

    ours, theirs = setting.alternate(partial(timed, "gridshard"), partial(timed, "eccodes"), inputs=paths)
    yield Row("the headers of 3 GB of GRIB", "ecCodes, reading three keys", ours, theirs)


def by_index(setting: Setting) -> Iterator[str]:
    """The files are sparse: of a message that is not wanted, only the header and the end are written."""
    handle = template(2, "grid_simple", frame(0, 0, (501, 1000)))
    wanted, needed = range(20, 200, 40), 0
    (served := setting.folder / "served").mkdir()
    for hour in range(100):
        lines = []
        with (served / f"{hour:02}.grib2").open("wb") as file:
            for n in range(200):
                message = dated(handle, hour, discipline=200, parameterNumber=n)
                lines.append(json.dumps({"param": str(n), "_offset": file.tell(), "_length": len(message)}))
                if n in wanted:
                    needed += file.write(message)
                else:
                    file.write(message[:1000])
                    file.seek(len(message) - 1004, 1)
                    file.write(message[-4:])
        (served / f"{hour:02}.index").write_text("\n".join(lines))
    pairs = {"format": "tfrecord", "precision": 16, "fields": {"x": {"offsets": [0, 1]}}}
    builds = {
        "to a store": (STORE, 1),
        "to records, in two passes": (STORE | pairs, 2),
    }
    for title, (dataset, passes) in builds.items():
        with serving(served) as server:
            source = {"files": f"{server.url}/*.grib2", "variables": [f"p200_0_{n}" for n in wanted]}
            gridshard({"sources": {"s": source}, "datasets": {"d": dataset}}, setting.folder)
        fetched = sum(size for _, size in server.sent)
        cost = f"{fetched:,} bytes in {len(server.sent):,} requests"
        work = f"5 of 200 messages of 1 MB in each of 100 GRIB files, {title}"
        ratio = f"{fetched / needed / passes:.3g}x for each pass"
        yield f"| {work} | {cost} | those messages | {needed:,} bytes | {ratio} |"
