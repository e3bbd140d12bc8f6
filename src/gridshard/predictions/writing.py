"""Writing CF output to NetCDF or Zarr frame by frame. It takes its final name only when it is whole."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray

from gridshard.errors import GridshardError
from gridshard.files import read_json, replacing
from gridshard.predictions.cf import Arrays, Maps
from gridshard.remote.urls import check_local

_CHUNK_BYTES = 4_000_000  # a chunk holds several levels only while it stays under this


def checked_path(to: str | os.PathLike[str]) -> Path:
    """A name that ends in `.zarr` is a Zarr store, and any other a NetCDF file."""
    check_local(to, "`to` must be a local path, and not a URL. Upload the result afterwards.")
    path = Path(to).expanduser()
    if path.is_dir() and not (path.suffix == ".zarr" and _is_own_store(path)):
        raise GridshardError(
            f"{path} is a folder that gridshard did not write. Delete it, or give `to` another name, "
            "such as forecast.nc or forecast.zarr."
        )
    if path.suffix == ".zarr" and path.is_file():
        raise GridshardError(
            f"{path} is a file, and a Zarr store is a folder. Delete it, or give `to` another name."
        )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise GridshardError(
            f"{path} cannot be written: there is no folder with write permission at {folder}. Give `to` "
            "another path."
        )
    return path


def _is_own_store(path: Path) -> bool:
    attributes = path / ".zattrs"
    return attributes.is_file() and str(read_json(attributes).get("source")).startswith("gridshard ")


@contextmanager
def arrays_in_file(path: Path, maps: Maps) -> Iterator[Arrays]:
    """Yield the arrays of a new file, which hold NaN until they are written."""
    coordinates = maps.template.drop_vars(maps.names).reset_coords()
    variables = {name: _with_coordinates_listed(maps.template[name]) for name in maps.names}
    create = _zarr_arrays if path.suffix == ".zarr" else _netcdf_arrays
    with create(path, coordinates, variables) as arrays:
        yield arrays


def opened(path: Path) -> xarray.Dataset:
    engine = "zarr" if path.suffix == ".zarr" else "netcdf4"
    return xarray.open_dataset(path, engine=engine, decode_coords="all")


def _with_coordinates_listed(array: xarray.DataArray) -> xarray.Variable:
    listed = " ".join(str(name) for name in array.coords if name not in array.dims)
    return xarray.Variable(array.dims, array.data, array.attrs | ({"coordinates": listed} if listed else {}))


def _chunks(variable: xarray.Variable) -> list[int]:
    """Return chunk sizes that keep each frame in chunks of its own, so writing never has to read one back."""
    plane = 1 if variable.dims[-1] == "station" else 2
    is_small = 4 * math.prod(variable.shape[-plane - 1 :]) <= _CHUNK_BYTES
    whole = [
        *variable.dims[-plane:],
        *(dim for dim in variable.dims if is_small and str(dim).startswith("level")),
    ]
    return [size if dim in whole else 1 for dim, size in variable.sizes.items()]


@contextmanager
def _netcdf_arrays(
    path: Path, coordinates: xarray.Dataset, variables: dict[str, xarray.Variable]
) -> Iterator[Arrays]:
    with replacing(path) as partial:
        coordinates.to_netcdf(partial, engine="netcdf4")
        with netCDF4.Dataset(partial, "a") as file:
            for name, variable in variables.items():
                for dim in (dim for dim in variable.dims if dim not in file.dimensions):
                    file.createDimension(str(dim), variable.sizes[dim])
                dims: Any = variable.dims
                array = file.createVariable(name, "f4", dims, chunksizes=_chunks(variable), fill_value=np.nan)
                array.setncatts(variable.attrs)
                array.set_var_chunk_cache(size=1)  # by default, each variable would hold on to 64 MB
            yield {name: file[name] for name in variables}


@contextmanager
def _zarr_arrays(
    path: Path, coordinates: xarray.Dataset, variables: dict[str, xarray.Variable]
) -> Iterator[Arrays]:
    """Zarr 2, which more programs read than Zarr 3."""
    try:
        import zarr
    except ImportError:
        raise GridshardError("writing Zarr needs gridshard's `zarr` extra: `pip install zarr`.") from None
    with replacing(path) as partial:
        coordinates.to_zarr(partial, zarr_format=2, consolidated=False)
        group = zarr.open_group(partial, mode="r+")
        yield {
            name: group.create_array(
                name,
                shape=variable.shape,
                chunks=tuple(_chunks(variable)),
                dtype="f4",
                fill_value=np.nan,
                attributes=variable.attrs | {"_ARRAY_DIMENSIONS": variable.dims},
            )
            for name, variable in variables.items()
        }
        zarr.consolidate_metadata(partial)
        if path.is_dir():  # a folder can only take the place of an empty one
            shutil.rmtree(checked_path(path))
