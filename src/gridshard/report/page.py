"""The page that shows a build's datasets. It needs no network and runs no script."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from gridshard.report.plots import SPLIT_COLOURS, Picture, draw_curves, draw_maps, two_to_a_row

_MOST_INPUTS = 20  # files listed per source
_MOST_CHANNELS = 200  # channels listed per dataset
# With these, a page stays under 10 MB.
_MOST_CURVES = 300
_MOST_MAP_ROWS = 12
_CURVES_AT_ONCE = 40


Mapper = Callable[..., Iterator[Any]]
Audits = Mapping[str, tuple[Sequence[str], Sequence[Overview]]]  # by source: its summary, and what to draw


def draw_sources(audits: Audits, mapper: Mapper = map) -> list[dict[str, Any]]:
    """`mapper` may be the `map` of a pool."""
    # Two sources that are made from the same files may both have had those audited.
    overviews = {(each.source, each.traced): each for _, own in audits.values() for each in own}.values()
    return [_source_section(each, 1 / len(overviews), mapper) for each in overviews]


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
    warnings += [(f"dataset '{each.name}'", line) for each in manifests.values() for line in each.warnings]
    return (
        templates()
        .get_template("page.html")
        .render(
            title=f"gridshard {'datasets' if datasets else 'scores' if scored else 'audit'}",
            **_scores(scored),
            datasets=datasets,
            sources=drawn_sources,
            warnings=warnings,
            build=build,
            version=gridshard.__version__,
            most_inputs=_MOST_INPUTS,
        )
    )


def _scores(scored: Mapping[Path, str]) -> dict[str, Any]:
    if not scored:
        return {"scores": [], "scorecards": []}
    from gridshard.report.score_pictures import score_sections, scorecards  # imported late: it loads xarray

    by_truth = {truth: [path for path in scored if scored[path] == truth] for truth in scored.values()}
    return {"scores": score_sections(list(scored)), "scorecards": scorecards(by_truth)}


def _source_section(overview: Overview, share: float, mapper: Mapper) -> dict[str, Any]:
    """`share` is its part of what a page may hold."""
    with_findings_first = sorted(overview.curves, key=lambda each: not each.marks)
    chosen = {each.channel for each in with_findings_first[: math.ceil(share * _MOST_CURVES)]}
    curves = [each for each in overview.curves if each.channel in chosen]
    most = math.ceil(share * _MOST_MAP_ROWS)
    exhibits = overview.exhibits[:most]
    in_turns = [curves[n : n + _CURVES_AT_ONCE] for n in range(0, len(curves), _CURVES_AT_ONCE)]
    drawn_curves = mapper(partial(draw_curves, overview.model_copy(update={"curves": []})), in_turns)
    drawn_exhibits = mapper(
        partial(draw_maps, share_scale=True), [each.maps for each in exhibits if each.maps]
    )
    drawn_maps = mapper(draw_maps, two_to_a_row(overview.maps[:most]))
    by_variable: dict[str, list[tuple[Curve, Picture]]] = {}
    for curve, picture in zip(curves, itertools.chain(*drawn_curves), strict=True):
        by_variable.setdefault(curve.variable, []).append((curve, picture))
    return {
        "overview": overview,
        "splits": list(zip(overview.splits, itertools.cycle(SPLIT_COLOURS))),
        "exhibits": [(each.line, each.maps and next(drawn_exhibits)) for each in exhibits],
        "maps": list(drawn_maps),
        "curves": by_variable,
        "undrawn": overview.channels - len(curves) if curves else 0,
    }


def _section(folder: Path, manifest: Manifest) -> dict[str, Any]:
    features = load_normalization(folder, manifest)
    scalings = [
        (feature, name, each) for feature, channels in features.items() for name, each in channels.items()
    ]
    return {
        "manifest": manifest,
        "size": text.dataset_size(manifest),
        "layout": layout_named(manifest.format).label(manifest),
        "counted": text.counted(manifest),
        "arrays": {name: text.shape_text(each) for name, each in manifest.features.items() if each.shape},
        "chain": text.chain_lines(manifest.sources),
        "loading": "\n".join(text.loading_lines(folder, manifest)),
        "tensorflow": "\n".join(layout_named(manifest.format).plain_reader(folder, manifest)),
        "scalings": scalings[:_MOST_CHANNELS],
        "more_scalings": max(0, len(scalings) - _MOST_CHANNELS),
        "config": yaml.safe_dump(manifest.provenance.config, sort_keys=False, default_flow_style=None),
    }
