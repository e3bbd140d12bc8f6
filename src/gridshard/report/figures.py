"""A dataset's figures, as SVG. This works out what goes where, and the templates draw it."""

import functools
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gridshard.audit.maps import Ground, Scale
from gridshard.grids.grid import Grid
from gridshard.layouts.manifest import Manifest
from gridshard.loading.dataset import Dataset
from gridshard.records.entries import load_array
from gridshard.report.pictures import image_uri
from gridshard.report.plots import Picture, draw_maps, time_labels, two_to_a_row
from gridshard.report.preview import Preview, previews
from gridshard.sampling.coverage import counted_cells

_BINS = 48
_MOST_MAPS = 4
_TIMELINE_WIDTH = 760  # in pixels


@functools.cache
def templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "number": _number}
    return environment


def _number(value: float) -> str:
    """Four digits are enough, but a pressure reads better as 101325 than as 1.013e+05."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def draw_figures(folder: Path, manifest: Manifest, mapped_sources: Container[str] = ()) -> dict[str, str]:
    """Return each figure's SVG, by name. A figure that has nothing to show is left out.

    `mapped_sources` already have maps in their own part of the page, so their samples get none.
    """
    split, data = manifest.usual_split(), Dataset(folder, manifest.usual_split(), records=True)
    seen, count = previews(data, manifest)
    grids = {field.name: data._metadata.source_grid(field.source) for field in manifest.recipe.fields}
    in_rows = [preview for preview in seen if not grids[preview.field].points]
    sources = {field.name: field.source for field in manifest.recipe.fields}
    contents = {
        "samples": _samples(in_rows),
        "maps": _maps(
            [
                preview
                for preview in seen
                if sources[preview.field] not in mapped_sources or grids[preview.field].points
            ],
            grids,
        ),
        "histograms": _histograms(seen),
        "coverage": _coverage(folder, manifest, grids[manifest.recipe.fields[0].name]),
        "timeline": _timeline(folder, manifest),
    }
    return {
        name: templates().get_template(f"{name}.svg").render(rows=rows, split=split, count=count)
        for name, rows in contents.items()
        if rows
    }


def _samples(seen: list[Preview]) -> list[dict[str, Any]]:
    rows = []
    for preview in seen:
        # One scale for all the features of a channel, so that a pair's two patches can be compared.
        first = next(other for other in seen if other.channel == preview.channel)
        low, high = _range((first if preview.repeats else preview).pictures, 1)
        height, width = preview.pictures.shape[1:]
        images = [image_uri(picture, low, high) for picture in preview.pictures]
        rows.append({"of": preview, "low": low, "high": high, "images": images, "aspect": height / width})
    return rows


def _histograms(seen: list[Preview]) -> list[dict[str, Any]]:
    return [
        {"of": preview, "before": _histogram(preview.before), "after": _histogram(preview.after)}
        for preview in seen
        if not preview.repeats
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


def _maps(seen: list[Preview], grids: Mapping[str, Grid]) -> list[Picture]:
    maps = []
    showable = [preview for preview in seen if not preview.repeats and Ground.can_show(grids[preview.field])]
    for preview in showable[:_MOST_MAPS]:
        ground = Ground(grids[preview.field].take(*preview.cells))
        title = f"{preview.feature}: {preview.channel}\n{preview.slot}".strip()
        maps.append(ground.map(preview.frame, title, preview.units, Scale.of([preview.frame])))
    return list(map(draw_maps, two_to_a_row(maps)))


def _coverage(folder: Path, manifest: Manifest, grid: Grid) -> list[Picture]:
    if manifest.recipe.fields[0].size == grid.shape:
        return []
    ground, maps = Ground(grid.take(*counted_cells(grid.shape))), []
    for name, split in list(manifest.splits.items())[:_MOST_MAPS]:
        counts = load_array(folder, split.coverage)
        scale = Scale(low=0, high=max(1, counts.max()))
        maps.append(ground.map(np.where(counts > 0, counts, np.nan), name, "patches", scale))
    return list(map(draw_maps, two_to_a_row(maps)))


def _timeline(folder: Path, manifest: Manifest) -> dict[str, Any]:
    source = manifest.sources[manifest.recipe.fields[0].source]
    runs = {name: load_array(folder, split.run_times) for name, split in manifest.splits.items()}
    first, last = min(times.min() for times in runs.values()), max(times.max() for times in runs.values())
    step = source.step_seconds or 1
    lanes = []
    for name, run_times in runs.items():
        starts, ends = ((run_times + np.array([0, step]) - first) / (last + step - first) * _TIMELINE_WIDTH).T
        # Runs that share a pixel are drawn as one.
        drawn = np.unique(np.floor(2 * starts), return_index=True)[1]
        widths = np.maximum(np.maximum.reduceat(ends, drawn) - starts[drawn] - 0.8, 0.4)
        bars = np.column_stack([starts[drawn], widths]).round(2).tolist()
        lanes.append({"name": name, "runs": len(run_times), "bars": bars})
    labels = time_labels((float(first), float(last + step)), source.calendar)
    ticks = [
        ((time - first) / (last + step - first) * _TIMELINE_WIDTH, text) for time, text in labels.items()
    ]
    return {"lanes": lanes, "ticks": ticks, "width": _TIMELINE_WIDTH}
