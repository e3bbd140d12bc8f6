"""The report's part on scores: curves by lead, spectra, and a scorecard of forecasts that share a truth."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from matplotlib.figure import Figure

from gridshard.report.plots import WIDTH, Picture, picture_of, plain_style
from gridshard.scores import stored
from gridshard.scores.formulas import SCORES, Score

_STYLES: dict[str, dict[str, Any]] = {
    "forecast": {"color": "#265c8e", "linewidth": 1.8},
    "persistence": {"color": "#c98a2b", "linestyle": "--"},
    "climatology": {"color": "#616e7c", "linestyle": ":"},
    "truth": {"color": "#1f2933"},
}
_PANELS_IN_A_ROW, _MOST_PANELS, _PANEL_HEIGHT = 3, 12, 190
_MOST_LEADS, _MOST_CHANNELS = 10, 40  # in a scorecard


def score_sections(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The page's section for each scores.nc."""
    sections = []
    for path in paths:
        scores, details = xarray.load_dataset(path, decode_timedelta=True), stored.read_details(path) or {}
        drawn = [(score, list(_panels(scores, score))) for score in SCORES if score.name in scores]
        sections.append(
            {
                "name": path.parent.name,
                "path": path,
                "details": details,
                "pictures": [
                    (score, _draw(score, panels[:_MOST_PANELS]), len(panels[_MOST_PANELS:]))
                    for score, panels in drawn
                    if panels
                ],
            }
        )
    return sections


def scorecards(paths: Mapping[str, Sequence[Path]]) -> list[dict[str, Any]]:
    """`paths` has the scores.nc files by their truth. Forecasts are compared on the starts that all have."""
    return [_scorecard(own) | {"truth": truth} for truth, own in paths.items() if len(own) > 1]


def _scorecard(paths: Sequence[Path]) -> dict[str, Any]:
    files, names = (path.with_name(stored.BY_START) for path in paths), [path.parent.name for path in paths]
    loaded = (xarray.load_dataset(file, decode_times=False, decode_timedelta=True) for file in files)
    aligned = xarray.align(*(by_start.squared_error for by_start in loaded))
    errors = np.stack(aligned).astype(np.float64)  # (forecast, start, channel, lead)
    is_shared = np.asarray(np.isfinite(errors).all(0))
    with np.errstate(all="ignore"):
        rmse = np.sqrt(np.where(is_shared, errors, 0).sum(1) / is_shared.sum(0))
        cells = np.stack([rmse, rmse / rmse[0] - 1], -1)
    leads = aligned[0].lead.values
    shown = np.linspace(0, len(leads) - 1, min(_MOST_LEADS, len(leads))).round().astype(int)
    rows = [
        (channel, name, cells[k, n, shown].tolist())
        for n, channel in enumerate(aligned[0].channel.values[:_MOST_CHANNELS])
        for k, name in enumerate(names)
        if is_shared[:, n].any()
    ]
    starts = int(is_shared.any((1, 2)).sum())
    return {
        "first": names[0],
        "starts": starts,
        "rows": rows,
        "leads": list(map(stored.lead_text, leads[shown])),
    }


def _panels(scores: xarray.Dataset, score: Score) -> Iterator[tuple[str, xarray.DataArray]]:
    """The title and the (system, lead or wavenumber) of each panel that would show something."""
    values = scores[score.name]
    outer = ["region", "channel", *(axis for axis in score.axes if axis != "wavenumber")]
    for place in np.ndindex(*(values.sizes[axis] for axis in outer)):
        own = values.isel(dict(zip(outer, place, strict=True)))
        has_lead = own[0].notnull().values.reshape(own.lead.size, -1).any(1)
        if not has_lead.any() or (score.name == "coverage" and own[0].min() == 1):
            continue
        units = own.channel_units.item()
        words = [own.channel.item() + f" ({units})" * bool(units and score.has_units)]
        words += [f"{axis} {own[axis].item():g}" for axis in outer[2:]] + [own.region.item()] * bool(place[0])
        if score.name == "spectrum":
            own = own.isel(lead=np.flatnonzero(has_lead)[-1], wavenumber=slice(1, None))
            words.append(f"at {stored.lead_text(own.lead.values)}")
        yield ", ".join(words), own


def _draw(score: Score, panels: Sequence[tuple[str, xarray.DataArray]]) -> Picture:
    rows = -(-len(panels) // _PANELS_IN_A_ROW)
    with plain_style():
        figure, lines = Figure((WIDTH / 100, (height := rows * _PANEL_HEIGHT + 30) / 100), 100), {}
        # Fixed margins, since Matplotlib's own layout draws each figure three times.
        figure.subplots_adjust(0.075, 40 / height, 0.985, 1 - 52 / height, 0.3, 70 / (_PANEL_HEIGHT - 70))
        for n, (title, values) in enumerate(panels):
            axes = figure.add_subplot(rows, _PANELS_IN_A_ROW, n + 1, title=title)
            along, label = _x_axis(values)
            for system, own in zip(values.system.values, values.values, strict=True):
                if np.isfinite(own).any():
                    (lines[system],) = axes.plot(along, own, marker="." * (len(own) < 20), **_STYLES[system])
            axes.set_xlabel(label)
            if score.name == "spectrum" and (values > 0).any():
                axes.loglog()
        figure.legend(lines.values(), lines, loc="upper left", ncols=len(lines), frameon=False)
        return picture_of(figure, 64)


def _x_axis(values: xarray.DataArray) -> tuple[np.ndarray, str]:
    if "wavenumber" in values.dims:
        return values.wavenumber.values, "wavenumber"
    hours = values.lead.values / np.timedelta64(1, "h")
    scale, unit = (
        (60, "minutes") if 0 < hours.max() <= 2 else (1, "hours") if hours.max() <= 96 else (1 / 24, "days")
    )
    return hours * scale, f"lead in {unit}"
