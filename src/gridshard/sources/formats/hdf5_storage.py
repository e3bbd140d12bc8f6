"""Where an HDF5 dataset's values are stored, and whether all of them are there."""

import math
import os
from dataclasses import dataclass, field
from io import RawIOBase

import h5py
import numpy as np
from h5py._objects import phil

from gridshard.errors import GridshardError
from gridshard.sources.stamp import stamp

_NETCDF_BYTE_FILLS = {"i1": -127, "u1": 255}


@dataclass
class Storage:
    parts: list[str] = field(default_factory=list)  # other files that hold the values
    chunks: tuple[int, ...] | None = None
    fills: list[float] = field(default_factory=list)  # what HDF5 gives for cells that were never written


def open_hdf5(path: str | RawIOBase) -> h5py.File:
    try:
        return _open_unlocked(path)
    except OSError as error:
        if "truncated" in str(error):
            raise GridshardError("it is truncated: shorter than its header says. Fetch it again.") from None
        raise


def _open_unlocked(path: str | RawIOBase) -> h5py.File:
    # No chunk cache: the reader asks for each chunk once, and keeps what it will need again.
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r", rdcc_nbytes=0)  # this program has it open already, with locks


def inspect_storage(dataset: h5py.Dataset, depth: int = 0) -> Storage:
    """Describe a dataset's storage. One that cannot be read in full is refused."""
    if dataset.is_virtual:
        return _inspect_virtual(dataset, depth)
    plist = dataset.id.get_create_plist()
    for code, _, _, name in map(plist.get_filter, range(plist.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise GridshardError(
                f"it needs HDF5 filter {code} ({name.decode(errors='replace')}), which is not installed. "
                "Put the filter on HDF5_PLUGIN_PATH, or rewrite the file with h5repack."
            )
    external = dataset.external or ()
    remaining = dataset.nbytes if external else 0
    for name, offset, size in external:
        used = min(size, remaining)
        if used and stamp(name).size < offset + used:
            raise GridshardError(
                f"its values are stored in {name}, which is missing or truncated. Restore that file."
            )
        remaining -= used
    return Storage([name for name, _, _ in external], dataset.chunks, _own_fill(dataset))


def _own_fill(dataset: h5py.Dataset) -> list[float]:
    """Return the dataset's HDF5 fill value, if its writer chose one.

    0 does not count, since it is HDF5's default. Nor does the default that netCDF sets for bytes.
    """
    if dataset.dtype.kind not in "iuf" or (fill := dataset.fillvalue) == 0:
        return []
    is_byte_default = fill == _NETCDF_BYTE_FILLS.get(dataset.dtype.str[1:])
    if (
        is_byte_default and dataset.id.get_create_plist().get_attr_creation_order()
    ):  # netCDF tracks the order of attributes and h5py does not, so netCDF wrote this file
        return []
    return [fill.item()]


def _inspect_virtual(dataset: h5py.Dataset, depth: int) -> Storage:
    """Check every part of a virtual dataset, since HDF5 silently reads a lost part as fill values."""
    if depth > 4:
        raise GridshardError(
            "its virtual datasets refer to each other too deeply. List the files that hold the values in "
            "`files` instead."
        )
    plist, home = dataset.id.get_create_plist(), dataset.file.filename
    storage, lost, covered = Storage(fills=_own_fill(dataset)), [], 0
    for n in range(plist.get_virtual_count()):
        name, inner = plist.get_virtual_filename(n), plist.get_virtual_dsetname(n)
        beside = [os.path.join(os.path.dirname(home), path) for path in (name, os.path.basename(name))]
        found = home if name == "." else next(filter(os.path.exists, [beside[0], name, beside[1]]), name)
        try:
            with open_hdf5(found) as opened:
                part = opened[inner]
                wanted = plist.get_virtual_vspace(n).get_select_npoints()
                short = part.size < wanted or _selects_past_the_end(plist.get_virtual_srcspace(n), part)
                if short or (has_holes(part) and part.fillvalue == 0):
                    raise GridshardError("it was not written to its end")
                deeper = inspect_storage(part, depth + 1)
        except (OSError, KeyError, GridshardError) as error:
            lost.append(name if not os.path.exists(found) else f"{name} ({str(error).partition('.')[0]})")
            continue
        storage.parts += [*deeper.parts, found]
        storage.fills += deeper.fills
        covered += wanted
        if deeper.chunks and len(deeper.chunks) <= dataset.ndim:
            storage.chunks = (1,) * (dataset.ndim - len(deeper.chunks)) + deeper.chunks
    if lost:
        raise GridshardError(
            f"it is a virtual dataset whose parts are missing: {', '.join(lost[:12])}. Restore them."
        )
    if covered < dataset.size and dataset.fillvalue == 0:
        raise GridshardError(
            "it is a virtual dataset whose parts cover only some of it, so the rest would read as 0. List "
            "the files of its parts in `files` instead."
        )
    return storage


def _selects_past_the_end(selection: h5py.h5s.SpaceID, part: h5py.Dataset) -> bool:
    if selection.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return False
    _, last = selection.get_select_bounds()
    return any(position >= size for position, size in zip(last, part.shape, strict=False))


def has_holes(dataset: h5py.Dataset) -> bool:
    """Whether some of the dataset was never written."""
    if dataset.is_virtual or dataset.external:
        return False
    if dataset.chunks is None:
        return dataset.id.get_storage_size() == 0
    return dataset.id.get_num_chunks() < _chunk_count(dataset)


def _chunk_count(dataset: h5py.Dataset) -> int:
    return math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))


def was_written(dataset: h5py.Dataset, corner: tuple[int, ...]) -> bool:
    """Whether the chunk at this corner is stored, in a dataset that has holes.

    This tries to read the chunk, since HDF5's list of chunks is wrong if an unlimited axis is not the first.
    """
    if dataset.chunks is None or np.any(np.array(corner) >= dataset.shape):
        return False
    try:
        with phil:
            return len(dataset.id.read_direct_chunk(corner)[1]) > 0
    except (OSError, RuntimeError):
        return False
