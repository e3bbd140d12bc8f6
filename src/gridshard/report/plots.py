"""Maps and curves over time, drawn with Matplotlib."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from gridshard.audit.maps import MISSING, OUTSIDE, Map
from gridshard.audit.overview import Curve, Overview, Span
from gridshard.grids.grid import wrap_degrees
from gridshard.report.coastlines import coastlines
from gridshard.sources.calendars import round_times

WIDTH = 900  # of a figure, in pixels
SPLIT_COLOURS = ("#265c8e", "#2a9c96", "#c98a2b", "#8e5fa8")
_INK, _FAULT, _MISSING_GREY = "#1f2933", "#d1242f", (175, 175, 175, 255)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a file's units is no formula
    "font.size": 8.5,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
}
_MARGINS = 44, 80  # left of a map, and right of it with a colour bar


@dataclass(frozen=True)
class Picture:
    uri: str
    width: int
    height: int


@contextmanager
def plain_style() -> Iterator[None]:
    """Whatever the user's own matplotlibrc says."""
    defaults: dict[Any, Any] = {
        key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"
    }
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the page itself has each name as text
        yield


def picture_of(figure: Figure, colours: int) -> Picture:
    for axis in (each for axes in figure.axes for each in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():  # or Matplotlib would lay out all the ticks once more, to place it
            axis.set_label_coords(0, 0)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]
    image = image.quantize(colours, Image.Quantize.FASTOCTREE) if colours else image
    image.save(content := io.BytesIO(), "PNG", compress_level=3)
    return Picture(f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}", *image.size)


def draw_maps(maps: Sequence[Map], share_scale: bool = False) -> Picture:
    """Side by side, with two to the page's width unless there are three."""
    left, right = _MARGINS
    slot = (WIDTH - right * share_scale) / max(len(maps), 2)
    room = slot - left - (8 if share_scale else right)
    sizes = [_fitted(each, room, 260) for each in maps]
    height = max(tall for _, tall in sizes) + 32 + 14 * max(each.title.count("\n") + 1 for each in maps)
    with plain_style():
        figure = Figure((WIDTH / 100, height / 100), 100)
        for n, (own, (wide, tall)) in enumerate(zip(maps, sizes, strict=True)):
            x = n * slot + left
            _draw_map(figure.add_axes((x / WIDTH, 24 / height, wide / WIDTH, tall / height)), own, wide, tall)
            if not share_scale or n == len(maps) - 1:
                bar = figure.add_axes(((x + wide + 6) / WIDTH, 24 / height, 9 / WIDTH, tall / height))
                colours = ScalarMappable(Normalize(own.scale.low, own.scale.high), _colour_map(own))
                figure.colorbar(colours, bar, ticks=MaxNLocator(4), format="%.4g").set_label(
                    own.units[:30], labelpad=2
                )
        return picture_of(figure, 0)


def two_to_a_row(maps: Sequence[Map]) -> list[Sequence[Map]]:
    return [maps[n : n + 2] for n in range(0, len(maps), 2)]


def _fitted(own: Map, wide: float, tall: float) -> tuple[float, float]:
    west, east, south, north = own.extent
    squeeze = max(np.cos(np.radians((south + north) / 2)), 0.3) if own.in_degrees and east - west < 180 else 1
    aspect = np.clip(abs(north - south) / ((east - west) * squeeze), 0.22, 3)
    return (wide, wide * aspect) if wide * aspect <= tall else (tall / aspect, tall)


def _colour_map(own: Map) -> Any:
    return matplotlib.colormaps["RdBu_r" if own.scale.signed else "viridis"]


def _draw_map(axes: Any, own: Map, wide: float, tall: float) -> None:
    palette = np.zeros((256, 4), np.uint8)
    palette[:OUTSIDE], palette[MISSING] = (
        _colour_map(own)(np.linspace(0, 1, OUTSIDE), bytes=True),
        _MISSING_GREY,
    )
    if own.dots is None:
        axes.imshow(palette[own.shades], extent=own.extent, aspect="auto", interpolation="nearest")
    else:
        size = np.clip(wide * tall / len(own.shades) / 3, 6, 40)
        axes.scatter(*own.dots, size, palette[own.shades] / 255, edgecolors=_INK, linewidths=0.2, zorder=3)
    if own.in_degrees:
        coasts = coastlines(own.extent)
        axes.plot(*coasts, color="white", linewidth=1.3, alpha=0.35)  # or they would vanish on dark colours
        axes.plot(*coasts, color="black", linewidth=0.5)
        axes.xaxis.set_major_formatter(lambda degrees, _: _compass(float(wrap_degrees(degrees)), "EW"))
        axes.yaxis.set_major_formatter(lambda degrees, _: _compass(degrees, "NS"))
    for axis, count in (axes.xaxis, wide / 55), (axes.yaxis, tall / 35):
        axis.set_major_locator(
            MaxNLocator(max(2, int(count)), steps=[1, 2, 3, 6, 10], integer=not own.in_degrees)
        )
    if own.mark:
        axes.plot(
            *own.mark, "o", markersize=14, markerfacecolor="none", color=_FAULT, markeredgewidth=2, zorder=4
        )
    axes.set(xlim=own.extent[:2], ylim=own.extent[2:])
    lines = (textwrap.shorten(line, 60, placeholder="...") for line in own.title.splitlines())
    axes.set_title("\n".join(lines), fontsize=9, loc="left", y=1, pad=4)


def _compass(degrees: float, sides: str) -> str:
    return f"{abs(degrees):g}°" + (sides[int(degrees < 0)] if degrees % 180 else "")


def draw_curves(overview: Overview, curves: Sequence[Curve]) -> list[Picture]:
    """A picture for each. They share one figure, since making axes takes longer than drawing them."""
    with plain_style():
        figure = Figure((WIDTH / 100, 1.2), 100)
        axes = figure.add_axes((0.075, 0.18, 0.915, 0.7), xlim=overview.period)
        _draw_calendar(axes, overview)
        pictures = []
        for curve in curves:
            drawn = _draw_curve(axes, overview.times, curve)
            pictures.append(picture_of(figure, 64))
            for each in drawn:
                each.remove()
        return pictures


def _bars(axes: Any, spans: Sequence[Span], rows: tuple[float, float], colour: str, **style: Any) -> Any:
    """Each is at least a pixel wide. `rows` are in heights of the axes."""
    least = np.ptp(axes.get_xlim()) / WIDTH
    bars = [(start - least / 2, end - start + least) for start, end in spans]
    return axes.broken_barh(
        bars, rows, transform=axes.get_xaxis_transform(), facecolor=colour, linewidth=0, **style
    )


def _draw_calendar(axes: Any, overview: Overview) -> None:
    axes.set_autoscale_on(False)
    for n, spans in enumerate(overview.splits.values()):
        _bars(axes, spans, (1.02, 0.06), SPLIT_COLOURS[n % len(SPLIT_COLOURS)], clip_on=False)
    _bars(axes, overview.gaps, (0, 1.08), "#c3c9d0", clip_on=False, zorder=1.5)
    ticks = round_times(*overview.period, overview.calendar)
    last = overview.period[1] - 0.05 * np.ptp(overview.period)  # a later label would be cut off
    ticks = {time: text for time, text in ticks.items() if time <= last} or ticks
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter("{x:.6g}")


def _draw_curve(axes: Any, times: np.ndarray, curve: Curve) -> list[Any]:
    mean, low, high = curve.values.astype(np.float64)
    known = np.isfinite(low)
    bottom, top = (low[known].min(), high[known].max()) if known.any() else (0, 1)
    # An outlier runs off the plot, or all else would be a flat line.
    sound = known.copy()
    for start, end in (span for kind, span in curve.marks if kind in ("outlier", "blank")):
        sound &= ~((np.fmax(times, np.r_[times[1:], times[-1]]) >= start) & (times <= end))
    if sound.any():
        bottom, top = low[sound].min(), high[sound].max()
    margin = 0.06 * (top - bottom) or 0.5 * abs(top) or 1
    axes.set_ylim(bottom - margin, top + margin)
    low, high, mean = (each.clip(bottom - 9 * margin, top + 9 * margin) for each in (low, high, mean))
    drawn = [axes.fill_between(times, low, high, color="#b9d0e6", linewidth=0.6)]
    drawn += axes.plot(
        times, mean, color=SPLIT_COLOURS[0], linewidth=0.9, marker="." if len(times) < 40 else ""
    )
    if curve.marks:
        drawn.append(_bars(axes, [span for _, span in curve.marks], (0, 1), _FAULT, alpha=0.45, zorder=3))
        starts = [start for _, (start, _) in curve.marks]
        drawn += axes.plot(
            starts, [0.94] * len(starts), "v", color=_FAULT, transform=axes.get_xaxis_transform()
        )
    return drawn
