"""What the tests of exports share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from support import build, series_of

from gridshard.grids.areas import area_weights
from gridshard.sources.view import as_data_array

STORE = Path("results/exports/e.zarr")
LEVELS = {"level": ([500, 850], {"units": "hPa"})}


def settings(format, files="a.nc", splits=None, block_size=10**9, **source):
    sources, exports = {"s": {"files": files, **source}}, {"e": {"format": format}}
    return {"sources": sources, "splits": splits, "block_size": f"{block_size}B", "exports": exports}


def exported(format, files="a.nc", **keys):
    build(settings(format, files, **keys))
    return str(STORE)


def store_files(store=STORE):
    paths = filter(Path.is_file, Path(store).rglob("*"))
    return {str(path.relative_to(store)): path.read_bytes() for path in paths}


def assert_reads_back(format, files="a.nc", **source):
    """The export, read as a source, is the source that was exported. Returns it."""
    before = series_of(files, **source)
    after = series_of(exported(format, files, block_size=2 * before.decoded_step_bytes, **source))

    def meaning(series):
        channels = [replace(channel, file_units="", flags_are_missing=False) for channel in series.channels]
        return channels, series.span, series.constant, series.grid.points

    assert meaning(after) == meaning(before)
    np.testing.assert_equal(*((own.times, own.follows, own.grid.labels) for own in (after, before)))
    np.testing.assert_array_equal(*(as_data_array(own, {}).values for own in (after, before)), strict=True)
    if before.grid.latitude is not None:
        np.testing.assert_allclose(after.grid.latitude, before.grid.latitude, atol=1e-9)
        np.testing.assert_allclose(after.grid.longitude % 360, before.grid.longitude % 360, atol=1e-9)
    if format == "zarr" and area_weights(before.grid) is not None:
        np.testing.assert_allclose(area_weights(after.grid), area_weights(before.grid))
    return after
