"""The exact areas that outlines share with cells that are bounded by parallels and meridians.

By Green's theorem, an area is the integral of longitude over the sine of latitude, once around its edge.
Parallels add nothing to that. So each outline is cut where it passes from one cell into the next, and each
piece adds to its own cell and to those west of it. Outlines may be concave, and run either way round.
"""

from collections.abc import Callable

import numpy as np

from gridshard.grids.bands import Bands
from gridshard.grids.outlines import Outlines

Overlaps = tuple[np.ndarray, np.ndarray, np.ndarray]  # a cell of one grid, one of the other, and the area
# An array of arcs is (4, arc): the latitude and longitude of each start, and then of each end, in radians.
_Point = tuple[np.ndarray, np.ndarray]
SLIVER = 1e-10  # of a cell's area; less is rounding


def band_overlaps(outlines: Outlines, bands: Bands, cells: np.ndarray) -> Overlaps:
    """Return the areas that the outlines of `cells` share with the cells of `bands`."""
    arcs, outline = _arcs(np.radians(outlines.degrees(cells)), outlines.are_boxes)
    arcs, arc, band = _cut(
        arcs,
        bands.band_at(arcs[0]),
        bands.band_at(arcs[2]),
        lambda cut, edge: _at_parallel(arcs[:, cut], bands.edges[edge]),
    )
    # A strip is the part of an outline within one band.
    strip, strip_outline, strip_band = _ranges(outline[arc], band, len(cells))
    arcs, arc, slot = _cut(
        arcs,
        bands.slot_at(band, arcs[1]),
        bands.slot_at(band, arcs[3]),
        lambda cut, edge: _at_meridian(arcs[:, cut], bands.west_of(band[cut], edge)),
    )
    part, part_strip, part_slot = _ranges(strip[arc], slot, len(strip_band))
    part_band, part_outline = strip_band[part_strip], strip_outline[part_strip]
    west = bands.west_of(part_band, part_slot)
    width = bands.west_of(part_band, part_slot + 1) - west
    rise, integral = (np.bincount(part, values, len(west)) for values in _integrals(arcs, west[part]))
    # A strip's rises add up to 0, so those east of a part are the negative of all up to it.
    areas = integral - width * np.cumsum(rise)
    whole = np.bincount(part_outline, areas, len(cells))[part_outline]
    areas *= np.sign(whole)
    other = bands.cell_in(part_band, part_slot)
    box = width * np.diff(np.sin(bands.edges))[part_band]
    kept = (other >= 0) & (areas > SLIVER * np.minimum(np.abs(whole), box))
    return cells[part_outline[kept]], other[kept], areas[kept]


def runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths, laid end to end: each element's run, and its position within that."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def _ranges(group: np.ndarray, value: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List each group's values from its least to its greatest.

    Return each element's position in that list, and the list's groups and values.
    """
    least, greatest = np.full(groups, 2**40), np.full(groups, -(2**40))
    np.minimum.at(least, group, value)
    np.maximum.at(greatest, group, value)
    counts = (greatest - least + 1).clip(0)
    listed, step = runs(counts)
    return (np.cumsum(counts) - counts - least)[group] + value, listed, least[listed] + step


def _arcs(corners: np.ndarray, are_boxes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Arcs that each run only northward or only southward, and the outline of each."""
    count, length = corners.shape[:2]
    latitude, longitude = np.concatenate([corners, corners[:, :1]], 1).transpose(2, 0, 1).copy()
    latitude = latitude.clip(-np.pi / 2, np.pi / 2)
    turns = np.cumsum(np.rint(np.diff(longitude) / (2 * np.pi)), 1)
    longitude[:, 1:] -= 2 * np.pi * turns
    arcs = np.array([latitude[:, :-1], longitude[:, :-1], latitude[:, 1:], longitude[:, 1:]]).reshape(4, -1)
    outline = np.repeat(np.arange(count), length)
    if are_boxes:
        return arcs[:, 1::2], outline[1::2]
    # An outline around a pole ends a whole turn from its start. It is closed along the meridian there.
    polar = np.flatnonzero(turns[:, -1])
    start, pole = latitude[polar, 0], np.copysign(np.pi / 2, latitude[polar].sum(1))
    first, last = longitude[polar, 0], longitude[polar, -1]
    x, y, z = _normals(arcs)
    # The sign of the rise at each arc's start and at its end.
    sweep = arcs[3] - arcs[1]
    bent = np.flatnonzero(y * (x * np.sin(sweep) - y * np.cos(sweep)) > 0)
    x, y, z, way = x[bent], y[bent], z[bent], -np.sign(y[bent])
    top = way * np.arctan2(np.hypot(x, y), np.abs(z)), _longitude(arcs[:, bent], -way * z * x, -way * z * y)
    added = [[*top, *arcs[2:, bent]], [start, last, pole, last], [pole, first, start, first]]
    arcs[2:, bent] = top
    return np.concatenate([arcs, *map(np.array, added)], 1), np.r_[outline, outline[bent], polar, polar]


def _cut(
    arcs: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    crossing: Callable[[np.ndarray, np.ndarray], _Point],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut arcs that run from the `first` to the `last` band or slot. Return pieces, their arcs and places."""
    arc, step = runs(np.abs(last - first) + 1)
    way = np.sign(last - first)[arc]
    pieces, place, later = arcs.take(arc, 1), first[arc] + way * step, np.flatnonzero(step)
    for axis, values in enumerate(crossing(arc[later], place[later] + (way[later] < 0))):
        pieces[axis, later] = pieces[axis + 2, later - 1] = values
    return pieces, arc, place


def _normals(arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The normal of each great circle, with the globe turned so that the arc starts at longitude 0."""
    sine, cosine, end_cosine, sweep = np.sin(arcs[0]), np.cos(arcs[0]), np.cos(arcs[2]), arcs[3] - arcs[1]
    across = end_cosine * np.sin(sweep)
    y = np.sin(arcs[0] - arcs[2]) - 2 * sine * end_cosine * np.sin(sweep / 2) ** 2
    return -sine * across, y, cosine * across


def _longitude(arcs: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the longitude of a point on each arc. `x` and `y` give the point in the frame of `_normals`."""
    sweep = arcs[3] - arcs[1]
    return arcs[1] + np.copysign(np.minimum(np.abs(np.arctan2(y, x)), np.abs(sweep)), sweep)


def _at_parallel(arcs: np.ndarray, latitude: np.ndarray) -> _Point:
    x, y, z = _normals(arcs)
    along = -z * np.sin(latitude)
    aside = np.sqrt(((x * x + y * y) * np.cos(latitude) ** 2 - along**2).clip(0)) * np.sign(arcs[2] - arcs[0])
    return latitude, _longitude(arcs, along * x - aside * y, along * y + aside * x)


def _at_meridian(arcs: np.ndarray, longitude: np.ndarray) -> _Point:
    before, after = np.abs(longitude - arcs[1]), np.abs(arcs[3] - longitude)
    cosine, end_cosine = np.cos(arcs[0]), np.cos(arcs[2])
    height = np.sin(arcs[0]) * end_cosine * np.sin(after) + np.sin(arcs[2]) * cosine * np.sin(before)
    latitude = np.arctan2(height, cosine * end_cosine * np.abs(np.sin(before + after)))
    return latitude.clip(np.minimum(arcs[0], arcs[2]), np.maximum(arcs[0], arcs[2])), longitude


def _integrals(arcs: np.ndarray, west: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each arc's rise in the sine of latitude, and the integral over that of its longitude from `west`."""
    start, end, sweep = np.tan(arcs[0] / 2), np.tan(arcs[2] / 2), arcs[3] - arcs[1]
    sine, end_sine = 2 * start / (1 + start * start), 2 * end / (1 + end * end)
    to_equator = 2 * np.arctan2(np.tan(sweep.clip(-np.pi, np.pi) / 2) * (start + end), 1 + start * end)
    return end_sine - sine, (arcs[1] - west) * (end_sine - sine) + (sweep * end_sine - to_equator)
