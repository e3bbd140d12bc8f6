"""The page that shows a build's datasets. It needs no network and runs no script."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

import gridshard
from gridshard.audit.overview import Curve, Overview
from gridshard.layouts import layout_named
from gridshard.layouts.manifest import Manifest
from gridshard.layouts.stored import load_normalization
from gridshard.report import text
from gridshard.report.figures import templates
from gridshard.report.plots import (
    SPLIT_COLOURS,
    UNAUDITED_COLOUR,
    Picture,
    draw_curves,
    draw_maps,
    two_to_a_row,
)
from gridshard.sampling.recipe import Feature

_MOST_INPUTS = 20  # files listed per source
_MOST_CHANNELS = 200  # channels listed per dataset
# With these limits, a page stays under 10 MB.
_MOST_CURVES = 300
_MOST_MAP_ROWS = 12
_CURVES_AT_ONCE = 40


Mapper = Callable[..., Iterator[Any]]
Audits = Mapping[str, tuple[Sequence[str], Sequence[Overview]]]  # by source: its summary, and what to draw


def draw_sources(audits: Audits, mapper: Mapper = map) -> list[dict[str, Any]]:
    """Draw each source's part of the page. To draw in parallel, give the `map` of a pool as `mapper`."""
    # Two sources that are computed from the same files both carry the audit of those. Draw it once.
    overviews = {
        (overview.source, overview.traced): overview for _, own in audits.values() for overview in own
    }.values()
    return [_source_section(overview, 1 / len(overviews), mapper) for overview in overviews]


def render_page(
    manifests: Mapping[Path, Manifest],
    figures: Mapping[Path, Mapping[str, str]],
    audits: Audits,
    drawn_sources: Sequence[Mapping[str, Any]],
    scored: Mapping[Path, str],
    build: str,
) -> str:
    """Return the report's HTML. `manifests` and `figures` are both keyed by the dataset's folder.

    `scored` has each scores.nc with the name of its truth.
    """
    datasets = [_section(folder, manifests[folder]) | {"figures": own} for folder, own in figures.items()]
    warnings = [(f"source '{name}'", line) for name, (summary, _) in audits.items() for line in summary]
    warnings += [
        (f"dataset '{manifest.name}'", line) for manifest in manifests.values() for line in manifest.warnings
    ]
    return (
        templates()
        .get_template("page.html")
        .render(
            title=f"gridshard {'datasets' if datasets else 'scores' if scored else 'audit'}",
            **_scores(scored),
            datasets=datasets,
            sources=drawn_sources,
            unaudited=_unaudited_sources(manifests.values(), audits),
            warnings=warnings,
            build=build,
            version=gridshard.__version__,
            most_inputs=_MOST_INPUTS,
        )
    )


def _unaudited_sources(manifests: Iterable[Manifest], audits: Audits) -> list[str]:
    """The audit is part of the statistics pass, which is skipped where no normalization is fitted."""
    read = (field.source for manifest in manifests for field in manifest.recipe.fields)
    return [name for name in dict.fromkeys(read) if name not in audits]


def _scores(scored: Mapping[Path, str]) -> dict[str, Any]:
    if not scored:
        return {"scores": [], "scorecards": []}
    from gridshard.report.score_pictures import score_sections, scorecards  # imported late: it loads xarray

    by_truth = {truth: [path for path in scored if scored[path] == truth] for truth in scored.values()}
    return {"scores": score_sections(list(scored)), "scorecards": scorecards(by_truth)}


def _source_section(overview: Overview, share: float, mapper: Mapper) -> dict[str, Any]:
    """`share` is the fraction of the page's curves and maps that this source may take."""
    with_findings_first = sorted(overview.curves, key=lambda curve: not curve.marks)
    chosen = {curve.channel for curve in with_findings_first[: math.ceil(share * _MOST_CURVES)]}
    curves = [curve for curve in overview.curves if curve.channel in chosen]
    most = math.ceil(share * _MOST_MAP_ROWS)
    exhibits = overview.exhibits[:most]
    in_turns = [curves[n : n + _CURVES_AT_ONCE] for n in range(0, len(curves), _CURVES_AT_ONCE)]
    drawn_curves = mapper(partial(draw_curves, overview.model_copy(update={"curves": []})), in_turns)
    drawn_exhibits = mapper(
        partial(draw_maps, share_scale=True), [exhibit.maps for exhibit in exhibits if exhibit.maps]
    )
    drawn_maps = mapper(draw_maps, two_to_a_row(overview.maps[:most]))
    by_variable: dict[str, list[tuple[Curve, Picture]]] = {}
    for curve, picture in zip(curves, itertools.chain(*drawn_curves), strict=True):
        by_variable.setdefault(curve.variable, []).append((curve, picture))
    return {
        "overview": overview,
        "splits": list(zip(overview.splits, itertools.cycle(SPLIT_COLOURS))),
        "unaudited_colour": UNAUDITED_COLOUR,
        "has_spot_checks": overview.spot_times is not None and len(overview.spot_times) > 0,
        "exhibits": [(exhibit.line, exhibit.maps and next(drawn_exhibits)) for exhibit in exhibits],
        "maps": list(drawn_maps),
        "curves": by_variable,
        "undrawn": overview.channels - len(curves) if curves else 0,
    }


def _named_shape(feature: Feature) -> str:
    """Such as "(y 32, x 32, channel 3)". An axis whose length differs between splits has none."""
    axes = (
        f"{axis} {length or ''}".strip() for axis, length in zip(feature.axes, feature.shape, strict=True)
    )
    return f"({', '.join(axes)})"


def _section(folder: Path, manifest: Manifest) -> dict[str, Any]:
    features = load_normalization(folder, manifest)
    scalings = [
        (feature, name, scaling)
        for feature, channels in features.items()
        for name, scaling in channels.items()
    ]
    return {
        "manifest": manifest,
        "size": text.dataset_size(manifest),
        "layout": layout_named(manifest.format).label(manifest),
        "counted": text.counted(manifest),
        "arrays": {
            name: _named_shape(feature) for name, feature in manifest.features.items() if feature.shape
        },
        "chain": text.chain_lines(manifest.sources),
        "loading": "\n".join(text.loading_lines(folder, manifest)),
        "tensorflow": "\n".join(layout_named(manifest.format).plain_reader(folder, manifest)),
        "scalings": scalings[:_MOST_CHANNELS],
        "more_scalings": max(0, len(scalings) - _MOST_CHANNELS),
        "config": yaml.safe_dump(manifest.provenance.config, sort_keys=False, default_flow_style=None),
    }
