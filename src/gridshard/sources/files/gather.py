"""Reading chosen positions of one stored variable, in the common axis order."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.files.header import ROLES, StoredVariable
from gridshard.sources.files.packing import unpack
from gridshard.sources.files.series import FileSlice
from gridshard.sources.formats import OpenFile
from gridshard.sources.formats.failures import failure_text
from gridshard.sources.indexing import pick
from gridshard.threads import ordered_map

AXES = ROLES[1:]
REMOTE_READS = 8  # how many variables, and boxes of each, are read from a server at once


@dataclass(frozen=True)
class _Span:
    """One read along one axis."""

    read: slice
    within: np.ndarray  # the wanted positions in what is read
    where: np.ndarray  # their positions in the result


def gather(
    file: OpenFile, file_slice: FileSlice, take: Mapping[str, np.ndarray], out: np.ndarray | None = None
) -> np.ndarray:
    """Read the positions in `take` as physical float32 (time, member, level, lead, y, x).

    No chunk is decoded twice. The result may use the memory of `out`, with its values in any order.
    """
    stored = file_slice.stored
    if stored.centred:
        return _mean_of_faces(file, file_slice, take)
    spans = [_spans(take[role], stored.chunk_length(role)) for role in AXES[:4]]
    spans += [_spans_of_cells(take[role], stored, role) for role in AXES[4:]]
    if all(len(axis_spans) == 1 for axis_spans in spans):
        return _read(file, file_slice, [axis_spans[0] for axis_spans in spans], out)
    values = np.empty([len(take[role]) for role in AXES], np.float32)
    boxes = [list(box) for box in itertools.product(*spans)]
    parts = ordered_map(partial(_read, file, file_slice), boxes, REMOTE_READS if stored.is_remote else 1)
    for box, part in zip(boxes, parts, strict=True):
        has_all_cells = len(spans[4]) == len(spans[5]) == 1
        values[np.ix_(*(span.where for span in box[: 4 if has_all_cells else 6]))] = part
    return values


def _mean_of_faces(file: OpenFile, file_slice: FileSlice, take: Mapping[str, np.ndarray]) -> np.ndarray:
    """Read a staggered variable at the cells' centres, as the mean of each cell's two faces.

    A cell at the edge of ROMS's grid has only one face, and takes that face's value.
    """
    stored = file_slice.stored
    (role, extra), *others = stored.centred
    before = take[role] - (extra < 0)
    faces = np.r_[before, before + 1].clip(0, stored.size(role) - 1)
    times = 2 if role == "level" else 1  # there is a scale for each level that is read
    both = replace(
        file_slice,
        stored=replace(stored, centred=tuple(others)),
        scale=file_slice.scale * times,
        offset=file_slice.offset * times,
    )
    one, other = np.split(gather(file, both, {**take, role: faces}), 2, AXES.index(role))
    return (one + other) / 2


def _spans_of_cells(wanted: np.ndarray, stored: StoredVariable, role: str) -> list[_Span]:
    """Plan the reads along y or x. It is one read, unless that would fetch unwanted chunks from a server.

    A crop across the 0° meridian, for example, wants only the first and the last chunks of each row.
    """
    depth = stored.chunk_length(role)
    skips = stored.is_remote and stored.chunks and (np.diff(np.unique(wanted // depth)) > 1).any()
    return _spans(wanted, depth if skips else stored.size(role))


def _spans(wanted: np.ndarray, depth: int) -> list[_Span]:
    """Group the wanted positions into reads. Neighbours, and positions that share a chunk, go together."""
    first, order = int(wanted[0]), np.arange(len(wanted))
    if len(wanted) == 1 or (wanted - first == order).all():  # the usual case, several times as fast
        return [_Span(slice(first, first + len(wanted)), order, order)]
    order = np.argsort(wanted, kind="stable")
    ascending = wanted[order]
    breaks = np.flatnonzero((np.diff(ascending) > 1) & (np.diff(ascending // depth) > 0)) + 1
    spans = []
    for part in np.split(order, breaks):
        first, last, where = int(wanted[part[0]]), int(wanted[part[-1]]), np.sort(part)
        spans.append(_Span(slice(first, last + 1), wanted[where] - first, where))
    return spans


def _read(
    file: OpenFile, file_slice: FileSlice, spans: list[_Span], out: np.ndarray | None = None
) -> np.ndarray:
    stored = replace(file_slice.stored, is_rescaled=True) if file_slice.scale else file_slice.stored
    raw = read_box(file, stored, {role: span.read for role, span in zip(AXES, spans, strict=True)}, out)
    for axis, span in enumerate(spans, 1):
        raw = pick(raw, axis, span.within)
    preferred, *others = (_physical(raw[version], file_slice, spans) for version in stored.versions)
    for other in others:
        preferred = np.where(np.isfinite(preferred), preferred, other)
    return preferred


def read_box(
    file: OpenFile, stored: StoredVariable, reads: Mapping[str, slice], out: np.ndarray | None = None
) -> np.ndarray:
    """Read a box of values as they are stored, not unpacked, with all of ROLES as axes in that order."""
    if stored.plane:
        return _read_rows(file, stored, reads)
    box = tuple(
        reads.get(role or "", slice(0, size)) for role, size in zip(stored.roles, stored.shape, strict=True)
    )
    size = math.prod(span.stop - span.start for span in box)
    try:
        raw = file.read(stored, box, out if out is not None and out.size == size else None)
    except (MemoryError, GridshardError):
        raise
    except Exception as error:  # each library has its own errors for a damaged chunk
        raise GridshardError(
            f"{stored.file.path}: '{stored.path}' cannot be read{failure_text(error)}"
        ) from None
    raw = raw[tuple(slice(None) if role else 0 for role in stored.roles)]
    held = [role for role in stored.roles if role]
    raw = raw.transpose([held.index(role) for role in ROLES if role in held])
    return raw[tuple(slice(None) if role in held else None for role in ROLES)]


def _read_rows(file: OpenFile, stored: StoredVariable, reads: Mapping[str, slice]) -> np.ndarray:
    """As `read_box`, for an array whose y and x are flattened into one axis, as anemoi's are.

    Each wanted row is read whole.
    """
    (outer, count), (inner, length) = stored.plane
    rows = reads.get(outer, slice(0, count))
    as_one_row = replace(stored, roles=(*stored.roles[:-1], "x"), plane=())
    raw = read_box(file, as_one_row, {**reads, "x": slice(rows.start * length, rows.stop * length)})
    raw = raw.reshape(*raw.shape[:-2], -1, length)[..., reads.get(inner, slice(None))]
    return raw if outer == "y" else raw.swapaxes(-1, -2)


def _physical(raw: np.ndarray, file_slice: FileSlice, spans: list[_Span]) -> np.ndarray:
    packing = file_slice.stored.packing
    if not file_slice.scale:
        return unpack(raw, packing)
    # The config's scale and offset are folded into the packing, so values are rounded only once.
    values = np.empty(raw.shape, np.float32)
    for (i, level), (j, lead) in itertools.product(enumerate(spans[2].where), enumerate(spans[3].where)):
        n = level * file_slice.channels.shape[1] + lead
        scaled = packing.converted(file_slice.scale[n], file_slice.offset[n])
        values[:, :, i, j] = unpack(raw[:, :, i, j], scaled)
    return values
