"""Maps and curves over time, drawn with Matplotlib."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator
from PIL import Image

from gridshard.audit.maps import MISSING, OUTSIDE, Map, around_pole
from gridshard.audit.overview import Curve, Overview, Span
from gridshard.grids.grid import wrap_degrees
from gridshard.report.coastlines import coastlines
from gridshard.sources.calendars import round_times

WIDTH = 900  # of a figure, in pixels
SPLIT_COLOURS = ("#265c8e", "#2a9c96", "#c98a2b", "#8e5fa8")
UNAUDITED_COLOUR = "#fbf3df"
_INK, _FAULT, _MISSING_GREY = "#1f2933", "#d1242f", (175, 175, 175, 255)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a file's units is no formula
    "font.size": 8.5,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
}
# In pixels. _TICK is a tick mark with the space around its label.
_TICK, _LINE_HEIGHT, _BAR_GAP, _BAR_WIDTH = 14, 15, 8, 9
_MOST_Y_TICKS = 6
_CURVE_MARGIN = 92  # left of every curve, so that their time axes line up; "-1.23456e-05" fits


@dataclass(frozen=True)
class Picture:
    uri: str
    width: int
    height: int


@contextmanager
def plain_style() -> Iterator[None]:
    """Draw in Matplotlib's default style, whatever the user's own matplotlibrc says."""
    defaults: dict[Any, Any] = {
        key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"
    }
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a letter that the font lacks is drawn as a box
        yield


def picture_of(figure: Figure, colours: int) -> Picture:
    """The figure as a PNG. It is smaller with a palette of so many `colours`; 0 keeps them all."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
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
    with plain_style():
        left = _TICK + max(_text_width(_ticks(geo_map, "y", _MOST_Y_TICKS).values()) for geo_map in maps)
        bar_labels = max(_text_width(_scale_ticks(geo_map).values()) for geo_map in maps)
        right = _BAR_GAP + _BAR_WIDTH + _TICK + bar_labels + _LINE_HEIGHT + 8  # the units take a line
        slot = (WIDTH - right * share_scale) / max(len(maps), 2)
        sizes = [_fitted(geo_map, slot - left - (8 if share_scale else right), 260) for geo_map in maps]
        title_lines = max(geo_map.title.count("\n") + 1 for geo_map in maps)
        height = max(tall for _, tall in sizes) + 34 + _LINE_HEIGHT * title_lines
        figure = Figure((WIDTH / 100, height / 100), 100)
        for n, (geo_map, (wide, tall)) in enumerate(zip(maps, sizes, strict=True)):
            x = n * slot + left
            axes = figure.add_axes((x / WIDTH, 24 / height, wide / WIDTH, tall / height))
            _draw_map(axes, geo_map, wide, tall)
            title = "\n".join(_shortened(line, slot - left) for line in geo_map.title.splitlines())
            axes.set_title(title, fontsize=_STYLE["font.size"], loc="left", y=1, pad=5)
            if not share_scale or n == len(maps) - 1:
                place = (x + wide + _BAR_GAP) / WIDTH, 24 / height, _BAR_WIDTH / WIDTH, tall / height
                _draw_colour_bar(figure.add_axes(place), geo_map, tall)
        return picture_of(figure, 0)


def two_to_a_row(maps: Sequence[Map]) -> list[Sequence[Map]]:
    return [maps[n : n + 2] for n in range(0, len(maps), 2)]


def _text_width(texts: Iterable[str]) -> float:
    """Return the widest text's width in pixels. Margins are fitted to it, so that no label is cut off."""
    renderer, font = RendererAgg(1, 1, 100), FontProperties()  # type: ignore[no-untyped-call]
    size_of: Any = renderer.get_text_width_height_descent
    return max((float(size_of(text, font, False)[0]) for text in texts), default=0)


def _shortened(text: str, width: float) -> str:
    """The text, without its middle if it is wider than this. A channel's level is at its end."""
    kept, short = min(len(text), 200) // 2, text[:400]
    while kept > 1 and _text_width([short]) > width:
        kept -= 1
        short = f"{text[:kept]}...{text[-kept:]}"
    return short


def _fitted(geo_map: Map, wide: float, tall: float) -> tuple[float, float]:
    """The largest width and height within these that keep the map's proportions."""
    west, east, south, north = geo_map.extent
    is_regional = geo_map.in_degrees and east - west < 180
    squeeze = max(np.cos(np.radians((south + north) / 2)), 0.3) if is_regional else 1
    aspect = np.clip(abs(north - south) / ((east - west) * squeeze), 0.22, 3)
    return (wide, wide * aspect) if wide * aspect <= tall else (tall / aspect, tall)


def _colour_map(geo_map: Map) -> Any:
    return matplotlib.colormaps["RdBu_r" if geo_map.scale.signed else "viridis"]


def _draw_map(axes: Any, geo_map: Map, wide: float, tall: float) -> None:
    palette = np.zeros((256, 4), np.uint8)
    palette[:OUTSIDE] = _colour_map(geo_map)(np.linspace(0, 1, OUTSIDE), bytes=True)
    palette[MISSING] = _MISSING_GREY
    colours = palette[geo_map.shades]
    if geo_map.dots is None:
        axes.imshow(colours, extent=geo_map.extent, aspect="auto", interpolation="nearest")
    else:
        size = np.clip(wide * tall / len(colours) / 3, 6, 40)
        axes.scatter(*geo_map.dots, size, colours / 255, edgecolors=_INK, linewidths=0.2, zorder=3)
    if geo_map.in_degrees or geo_map.pole:
        coasts = _polar_coastlines(geo_map) if geo_map.pole else coastlines(geo_map.extent)
        axes.plot(*coasts, color="white", linewidth=1.3, alpha=0.35)  # or they would vanish on dark colours
        axes.plot(*coasts, color="black", linewidth=0.5)
    x_label = _text_width(_ticks(geo_map, "x", 8).values())
    x_ticks = _ticks(geo_map, "x", int(np.clip(wide / (x_label + 12), 1, 8)))
    y_ticks = _ticks(geo_map, "y", int(np.clip(tall / 25, 1, _MOST_Y_TICKS)))
    axes.set_xticks(list(x_ticks), list(x_ticks.values()))
    axes.set_yticks(list(y_ticks), list(y_ticks.values()))
    if geo_map.mark:
        axes.plot(*geo_map.mark, "o", ms=14, markerfacecolor="none", color=_FAULT, mew=2, zorder=4)
    axes.set(xlim=geo_map.extent[:2], ylim=geo_map.extent[2:])


def _polar_coastlines(geo_map: Map) -> tuple[np.ndarray, np.ndarray]:
    longitude, latitude = coastlines((-180, 180, 0, 90) if geo_map.pole > 0 else (-180, 180, -90, 0))
    return around_pole(geo_map.pole, np.where(geo_map.pole * latitude > -30, latitude, np.nan), longitude)


def _ticks(geo_map: Map, axis: Literal["x", "y"], most: int) -> dict[float, str]:
    """The labels along a map's edge, by their position."""
    low, high = sorted(geo_map.extent[:2] if axis == "x" else geo_map.extent[2:])
    if geo_map.pole:  # the latitudes along the line through the pole
        distances = _round_numbers(low, high, min(most, 4), [1, 2, 3, 5, 10])
        return {at: _compass(geo_map.pole * (90 - abs(at)), "NS") for at in distances}
    if not geo_map.in_degrees:
        return {at: f"{at:.0f}" for at in _round_numbers(low, high, most, [1, 2, 5, 10], integer=True)}
    degrees = _round_numbers(low, high, most, [1, 3, 6, 9, 10] if high - low > 100 else [1, 2, 5, 10])
    if axis == "y":
        return {at: _compass(at, "NS") for at in degrees}
    return {at: _compass(float(wrap_degrees(np.array(at))), "EW") for at in degrees}


def _round_numbers(
    low: float, high: float, most: int, steps: list[int], integer: bool = False
) -> list[float]:
    """Round numbers from `low` to `high`, with at most about `most` intervals between them."""
    numbers = MaxNLocator(most, steps=steps, integer=integer, min_n_ticks=1).tick_values(low, high)
    tolerance = 1e-9 * (high - low)
    return [
        float(at) * (abs(at) > tolerance) + 0.0 for at in numbers if low - tolerance <= at <= high + tolerance
    ]


def _scale_ticks(geo_map: Map) -> dict[float, str]:
    return {at: f"{at:.7g}" for at in _round_numbers(geo_map.scale.low, geo_map.scale.high, 5, [1, 2, 5, 10])}


def _draw_colour_bar(axes: Any, geo_map: Map, tall: float) -> None:
    colours = ScalarMappable(Normalize(geo_map.scale.low, geo_map.scale.high), _colour_map(geo_map))
    bar, ticks = axes.figure.colorbar(colours, axes), _scale_ticks(geo_map)
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.set_label(_shortened(geo_map.units, tall + 30), labelpad=2)


def _compass(degrees: float, sides: str) -> str:
    return f"{abs(degrees):g}°" + (sides[int(degrees < 0)] if degrees % 180 else "")


def draw_curves(overview: Overview, curves: Sequence[Curve]) -> list[Picture]:
    """A picture for each curve. They share one figure, since making axes takes longer than drawing them."""
    with plain_style():
        figure = Figure((WIDTH / 100, 1.2), 100)
        axes = figure.add_axes(
            (_CURVE_MARGIN / WIDTH, 0.18, 0.99 - _CURVE_MARGIN / WIDTH, 0.7), xlim=overview.period
        )
        _draw_calendar(axes, overview)
        pictures = []
        for curve in curves:
            drawn = _draw_curve(axes, overview, curve)
            pictures.append(picture_of(figure, 64))
            for artist in drawn:
                artist.remove()
        return pictures


def _bars(axes: Any, spans: Sequence[Span], rows: tuple[float, float], colour: str, **style: Any) -> Any:
    """Shade these times, each at least a pixel wide. `rows` is the bottom and the height, from 0 to 1."""
    least = np.ptp(axes.get_xlim()) / WIDTH
    bars = [(start - least / 2, end - start + least) for start, end in spans]
    return axes.broken_barh(
        bars, rows, transform=axes.get_xaxis_transform(), facecolor=colour, linewidth=0, **style
    )


def time_labels(period: Span, calendar: str | None) -> dict[Any, str]:
    """The labels of a time axis, by their time. One that the right edge would cut off is left out."""
    labels, last = round_times(*period, calendar), period[1] - 0.075 * (period[1] - period[0])
    return {time: text for time, text in labels.items() if time <= last} or labels


def _draw_calendar(axes: Any, overview: Overview) -> None:
    axes.set_autoscale_on(False)
    for n, spans in enumerate(overview.splits.values()):
        _bars(axes, spans, (1.02, 0.06), SPLIT_COLOURS[n % len(SPLIT_COLOURS)], clip_on=False)
    _bars(axes, overview.unaudited, (0, 1), UNAUDITED_COLOUR, zorder=0)
    for start, end in (
        overview.unaudited if overview.spot_times is None or not len(overview.spot_times) else ()
    ):
        if end - start > 0.1 * np.ptp(overview.period):
            style = {"ha": "center", "va": "center", "transform": axes.get_xaxis_transform()}
            axes.text((start + end) / 2, 0.5, "not audited", color="#616e7c", **style)
    _bars(axes, overview.gaps, (0, 1.08), "#c3c9d0", clip_on=False, zorder=1.5)
    ticks = time_labels(overview.period, overview.calendar)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter("{x:.6g}")


def _draw_curve(axes: Any, overview: Overview, curve: Curve) -> list[Any]:
    """Returns what it has added to the axes."""
    times, (mean, low, high) = overview.times, curve.values.astype(np.float64)
    spots = np.zeros((3, 0)) if curve.spot_values is None else curve.spot_values.astype(np.float64)
    known = np.isfinite(low)
    bottom, top = (low[known].min(), high[known].max()) if known.any() else (0, 1)
    # The axis is scaled without the damaged steps, or one outlier would flatten all the rest.
    sound = known.copy()
    for start, end in (span for kind, span in curve.marks if kind in ("outlier", "blank")):
        sound &= ~((np.fmax(times, np.r_[times[1:], times[-1]]) >= start) & (times <= end))
    if sound.any():
        bottom, top = low[sound].min(), high[sound].max()
    bottom, top = np.fmin.reduce(spots[1], initial=bottom), np.fmax.reduce(spots[2], initial=top)
    margin = 0.06 * (top - bottom) or 0.5 * abs(top) or 1
    axes.set_ylim(bottom - margin, top + margin)
    low, high, mean = (values.clip(bottom - 9 * margin, top + 9 * margin) for values in (low, high, mean))
    drawn = [axes.fill_between(times, low, high, color="#b9d0e6", linewidth=0.6)]
    drawn += axes.plot(
        times, mean, color=SPLIT_COLOURS[0], linewidth=0.9, marker="." if len(times) < 40 else ""
    )
    if spots.size:
        drawn.append(axes.vlines(overview.spot_times, spots[1], spots[2], color="#b9d0e6", linewidth=1.5))
        drawn += axes.plot(overview.spot_times, spots[0], ".", color=SPLIT_COLOURS[0], markersize=2.5)
    if curve.marks:
        drawn.append(_bars(axes, [span for _, span in curve.marks], (0, 1), _FAULT, alpha=0.45, zorder=3))
        starts = [start for _, (start, _) in curve.marks]
        drawn += axes.plot(
            starts, [0.94] * len(starts), "v", color=_FAULT, transform=axes.get_xaxis_transform()
        )
    return drawn
