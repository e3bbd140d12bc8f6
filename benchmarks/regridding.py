"""Conservative weights of a large curvilinear grid, beside cdo's."""

import resource
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
import xarray
from reach import QUARTER_DEGREE
from scipy.spatial.transform import Rotation
from timing import Cost, Row, Setting, measure, program

from gridshard.grids.grid import degrees_of, unit_vectors
from gridshard.transforms.regrid.weights import load_weights

ROWS, COLUMNS = 708, 1416


def write_turned_globe(path: Path) -> None:
    """A global grid whose poles lie at 50 degrees, with its cells' corners."""
    turn = Rotation.from_euler("yz", [40, 13], degrees=True).as_matrix()
    latitude, longitude = np.linspace(-90, 90, 2 * ROWS + 1), np.linspace(0, 360, 2 * COLUMNS + 1)
    places = degrees_of(unit_vectors(latitude[:, None], longitude) @ turn.T)
    centres, nodes = places[1::2, 1::2], places[::2, ::2]
    corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], 2)
    values = np.random.default_rng(0).random((ROWS, COLUMNS), np.float32)
    data = xarray.Dataset({"a": (("y", "x"), values, {"coordinates": "lat lon"})})
    for n, (name, units) in enumerate({"lat": "degrees_north", "lon": "degrees_east"}.items()):
        data[name] = ("y", "x"), centres[..., n], {"units": units, "bounds": f"{name}_bnds"}
        data[f"{name}_bnds"] = ("y", "x", "corner"), corners[..., n]
    data.to_netcdf(path)


def _in_cpu_time(run: Callable[[], Cost]) -> Cost:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = run()
    return replace(cost, seconds=sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def conservative_weights(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_turned_globe(path := folder / "input.nc")
    (folder / "grid.txt").write_text(QUARTER_DEGREE)
    cdo = "cdo -s -P 2 gencon,grid.txt input.nc weights.nc"
    runs = (
        partial(program, "conservative_weights", folder, path.name, "weights.npz"),
        partial(measure, cdo.split(), folder),
    )
    costs = setting.alternate(*runs, *(partial(_in_cpu_time, run) for run in runs), inputs=[path])
    (ours,) = load_weights(folder / "weights.npz").matrices
    with xarray.open_dataset(folder / "weights.nc") as made:
        cells = made.dst_address.values - 1, made.src_address.values - 1
        theirs = scipy.sparse.csr_array((made.remap_matrix.values[:, 0], cells), ours.shape)
    assert abs(ours - theirs).sum(1).max() < 1e-6, "cdo's weights differ"
    yield Row(
        "conservative weights, from a million curvilinear cells to 0.25 degrees", "cdo gencon", *costs[:2]
    )
    yield Row("the same, in CPU time", "cdo gencon", *costs[2:])
