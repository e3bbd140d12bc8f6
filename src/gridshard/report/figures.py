"""A dataset's figures, as SVG. This works out what goes where, and the templates draw it."""

import functools
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gridshard.layouts.manifest import Manifest
from gridshard.layouts.stored import load_coordinates
from gridshard.loading.dataset import Dataset
from gridshard.records.entries import load_array
from gridshard.report.pictures import image_uri
from gridshard.report.preview import Preview, north_up, previews
from gridshard.sources.calendars import time_text

_BINS = 48
_TIMELINE_WIDTH = 760  # in pixels


@functools.cache
def templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "number": "{:.4g}".format}
    return environment


def draw_figures(folder: Path, manifest: Manifest) -> dict[str, str]:
    """Return each figure's SVG, by name. A figure that has nothing to show is left out."""
    split = manifest.usual_split()
    seen, count = previews(Dataset(folder, split, records=True), manifest)
    contents = {
        "samples": _samples(seen),
        "histograms": _histograms(seen),
        "coverage": _coverage(folder, manifest),
        "timeline": _timeline(folder, manifest),
    }
    return {
        name: templates().get_template(f"{name}.svg").render(rows=rows, split=split, count=count)
        for name, rows in contents.items()
        if rows
    }


def _samples(seen: list[Preview]) -> list[dict[str, Any]]:
    rows = []
    for each in seen:
        # One scale for all the features of a channel, so that a pair's two patches can be compared.
        first = next(other for other in seen if other.channel == each.channel)
        low, high = _range((first if each.repeats else each).pictures, 1)
        height, width = each.pictures.shape[1:]
        images = [image_uri(picture, low, high) for picture in each.pictures]
        rows.append({"of": each, "low": low, "high": high, "images": images, "aspect": height / width})
    return rows


def _histograms(seen: list[Preview]) -> list[dict[str, Any]]:
    return [
        {"of": each, "before": _histogram(each.before), "after": _histogram(each.after)}
        for each in seen
        if not each.repeats
    ]


def _histogram(values: np.ndarray) -> dict[str, Any]:
    low, high = _range(values, 0)
    finite = values[np.isfinite(values)].astype(np.float64)
    bins = ((finite - low) / ((high - low) or 1) * _BINS).astype(int).clip(0, _BINS - 1)
    heights = np.log1p(np.bincount(bins, minlength=_BINS))
    return {"low": low, "high": high, "heights": (heights / (heights.max() or 1)).round(3).tolist()}


def _range(values: np.ndarray, percent: float) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [percent, 100 - percent]).tolist() if len(finite) else (0.0, 0.0)
    # Normalizing and back leaves a 0 a rounding error away from it.
    return low * (abs(low) > 1e-6 * (high - low)) + 0.0, high


def _coverage(folder: Path, manifest: Manifest) -> list[dict[str, Any]]:
    field = manifest.recipe.fields[0]
    source = manifest.sources[field.source]
    if field.size == source.grid:
        return []
    (ny, nx), up = source.grid, 1
    edges = {"top": "row 0", "bottom": f"row {ny - 1}", "left": "column 0", "right": f"column {nx - 1}"}
    if grid := load_coordinates(folder, manifest, field.source):
        latitude, longitude = grid["latitude"], grid["longitude"]
        up = north_up(latitude)
        if latitude.shape[1] == 1:
            ends = [f"{abs(each):.3g}°{'NS'[int(each < 0)]}" for each in latitude[[0, -1], 0]]
            ends += [f"{each:.4g}°E" for each in longitude[0, [0, -1]]]
            edges = dict(zip(edges, ends, strict=True))
    edges["top"], edges["bottom"] = (edges["top"], edges["bottom"])[::up]
    rows = []
    for name, split in manifest.splits.items():
        counts = load_array(folder, split.coverage)[::up]
        image = image_uri(np.where(counts > 0, counts, np.nan), 0, counts.max())
        rows.append({"name": name, "image": image, "most": int(counts.max()), "aspect": ny / nx, **edges})
    return rows


def _timeline(folder: Path, manifest: Manifest) -> dict[str, Any]:
    source = manifest.sources[manifest.recipe.fields[0].source]
    runs = {name: load_array(folder, split.run_times) for name, split in manifest.splits.items()}
    first, last = min(each.min() for each in runs.values()), max(each.max() for each in runs.values())
    step = source.step_seconds or 1
    lanes = []
    for name, own in runs.items():
        starts, ends = ((own + np.array([0, step]) - first) / (last + step - first) * _TIMELINE_WIDTH).T
        # Runs that share a pixel are drawn as one.
        drawn = np.unique(np.floor(2 * starts), return_index=True)[1]
        widths = np.maximum(np.maximum.reduceat(ends, drawn) - starts[drawn] - 0.8, 0.4)
        bars = np.column_stack([starts[drawn], widths]).round(2).tolist()
        lanes.append({"name": name, "runs": len(own), "bars": bars})
    times = np.unique(first + np.linspace(0, (last - first) // step, 5).round().astype(np.int64) * step)
    ticks = [
        ((time - first) / (last + step - first) * _TIMELINE_WIDTH, time_text(time, source.calendar))
        for time in times
    ]
    return {"lanes": lanes, "ticks": ticks, "width": _TIMELINE_WIDTH}
