"""Faults of old libraries, which the lowest versions in pyproject.toml keep out. floors.py runs these."""

import zarr
from support import frames, noise, same


def test_a_zarr_store_in_fortran_order():
    """zarr 3.0.0 scrambled it. The chunk is written by hand, since a writer with that fault would hide it."""
    values = noise(2, 3, 4)
    array = zarr.open_group("store", mode="w", zarr_format=2).create_array(
        "a", shape=values.shape, chunks=values.shape, dtype="<f4", order="F", compressors=None, filters=None
    )
    array.attrs["_ARRAY_DIMENSIONS"] = ["time", "lat", "lon"]
    with open("store/a/0.0.0", "wb") as chunk:
        chunk.write(values.tobytes(order="F"))
    same(frames("store")[:, 0], values)
