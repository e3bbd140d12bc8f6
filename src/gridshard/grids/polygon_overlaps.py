"""The areas that the cells of two grids share, where all their edges are great circles."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from gridshard.grids.band_overlaps import SLIVER, Overlaps, runs
from gridshard.grids.circles import Circles, circles_around
from gridshard.grids.outlines import POINTS_AT_ONCE, Outlines
from gridshard.grids.points import signed_areas, triangle_areas
from gridshard.threads import ordered_map

_SAME_POINT = 1e-12  # on the unit sphere


def polygon_overlaps(one: Outlines, other: Outlines, threads: int) -> Iterator[Overlaps]:
    """Yield the areas that the cells of two grids share.

    It goes through the smaller cells in batches, since each of them touches only a few of the larger.
    """
    is_swapped = _usual_radius(one) > _usual_radius(other)
    small, large = (other, one) if is_swapped else (one, other)
    batches = ordered_map(lambda cells: circles_around(large.vectors(cells)), large.batches(), threads)
    circles = Circles(np.concatenate(list(batches)))

    def overlaps(small_cells: np.ndarray, large_cells: np.ndarray) -> Overlaps:
        order = np.argsort(small_cells, kind="stable")
        pairs = np.array([small_cells[order], large_cells[order]])[:: -1 if is_swapped else 1]
        parts = np.array_split(pairs, 1 + len(order) * max(one.length, other.length) // POINTS_AT_ONCE, 1)
        areas = np.concatenate([_shared_areas(one, part[0], other, part[1]) for part in parts])
        return pairs[0, areas > 0], pairs[1, areas > 0], areas[areas > 0]

    def of_batch(cells: np.ndarray) -> list[Overlaps]:
        pairs = circles.touching(circles_around(small.vectors(cells)))
        return [overlaps(cells[in_small], large.cells[in_large]) for in_large, in_small in pairs]

    return chain.from_iterable(ordered_map(of_batch, small.batches(POINTS_AT_ONCE / 2), threads))


def _usual_radius(outlines: Outlines) -> float:
    some = outlines.cells[:: 1 + len(outlines.cells) // 1000]
    return float(np.median(circles_around(outlines.vectors(some))[:, 3]))


def _shared_areas(one: Outlines, cells: np.ndarray, other: Outlines, other_cells: np.ndarray) -> np.ndarray:
    """Return the area that each pair of cells shares. The one with more points is clipped to the other."""
    if one.length < other.length:
        return _shared_areas(other, other_cells, one, cells)
    (cells, subject), (other_cells, window) = (
        np.unique(numbers, return_inverse=True) for numbers in (cells, other_cells)
    )
    subjects, windows = one.vectors(cells), other.vectors(other_cells)
    own, theirs = signed_areas(subjects), signed_areas(windows)
    normals = _inward_normals(windows, theirs)
    is_convex = (normals @ windows.swapaxes(1, 2) > -_SAME_POINT).all((1, 2))[window]
    areas = np.zeros(len(subject))
    areas[is_convex] = _clipped_areas(subjects[subject[is_convex]], normals, window[is_convex])
    # Any other window is a fan of triangles, of which those that run the other way round count negatively.
    concave, which = np.unique(window[~is_convex], return_inverse=True)
    for n in range(1, other.length - 1) if len(concave) else ():
        triangles = windows[concave][:, [0, n, n + 1]]
        signed = signed_areas(triangles)
        clipped = _clipped_areas(subjects[subject[~is_convex]], _inward_normals(triangles, signed), which)
        areas[~is_convex] += clipped * np.sign(signed * theirs[concave])[which]
    areas *= np.sign(own)[subject]
    least = np.minimum(np.abs(own)[subject], np.abs(theirs)[window])
    return np.where((areas > SLIVER * least) & (areas < 2 * least), areas, 0)


def _inward_normals(outlines: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return each edge's inward normal, as (cell, edge, 3). An edge of length 0 gets 0, and clips nothing."""
    normals = np.cross(outlines, np.roll(outlines, -1, 1) - outlines)
    lengths = np.linalg.norm(normals, axis=-1, keepdims=True)
    return normals * np.copysign(1, areas)[:, None, None] / np.where(lengths > _SAME_POINT, lengths, np.inf)


def _clipped_areas(outlines: np.ndarray, normals: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The signed area of each outline within its convex window, by Sutherland and Hodgman's clipping."""
    count, length = outlines.shape[:2]
    points, outline = outlines.reshape(-1, 3), np.repeat(np.arange(count), length)
    for normal in normals.swapaxes(0, 1):
        height = np.einsum("pc,pc->p", points, normal.take(window[outline], 0))
        following, inside = _following(outline)[0], height >= 0
        crosses = inside != inside[following]
        # A point stays if it is inside, and is followed by a new one if its edge crosses the window's.
        origin, step = runs(inside.astype(np.intp) + crosses)
        new = np.flatnonzero(step == inside[origin])
        start, end = origin[new], following[origin[new]]
        share = (height[start] / (height[start] - height[end]))[:, None]
        crossings = points.take(start, 0) * (1 - share) + points.take(end, 0) * share
        points, outline = points.take(origin, 0), outline[origin]
        points[new] = crossings
    points = points / np.sqrt(np.einsum("pc,pc->p", points, points))[:, None]
    following, first = _following(outline)
    return np.bincount(
        outline, triangle_areas(points.take(first, 0), points, points.take(following, 0)), count
    )


def _following(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For points that are sorted by their outline: the next one around it, and its first."""
    starts = np.flatnonzero(np.diff(outline, prepend=-1))
    counts, following = np.diff(starts, append=len(outline)), np.arange(1, len(outline) + 1)
    following[starts + counts - 1] = starts
    return following, np.repeat(starts, counts)
