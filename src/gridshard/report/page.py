"""The page that shows a build's datasets. It needs no network and runs no script."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

import gridshard
from gridshard.layouts import layout_named
from gridshard.layouts.manifest import Manifest
from gridshard.layouts.stored import load_normalization
from gridshard.report import text
from gridshard.report.figures import templates

_MOST_INPUTS = 20  # files listed per source
_MOST_CHANNELS = 200  # channels listed per dataset


def render_page(
    manifests: Mapping[Path, Manifest], figures: Mapping[Path, Mapping[str, str]], build: str
) -> str:
    """Return the report's HTML. `manifests` and `figures` are both keyed by the dataset's folder."""
    datasets = [_section(folder, manifests[folder]) | {"figures": own} for folder, own in figures.items()]
    page = templates().get_template("page.html")
    return page.render(
        datasets=datasets, build=build, version=gridshard.__version__, most_inputs=_MOST_INPUTS
    )


def _section(folder: Path, manifest: Manifest) -> dict[str, Any]:
    features = load_normalization(folder, manifest)
    scalings = [
        (feature, name, each) for feature, channels in features.items() for name, each in channels.items()
    ]
    return {
        "manifest": manifest,
        "size": text.dataset_size(manifest),
        "counted": text.counted(manifest),
        "arrays": {name: text.shape_text(each) for name, each in manifest.features.items() if each.shape},
        "chain": text.chain_lines(manifest.sources),
        "loading": "\n".join(text.loading_lines(folder, manifest)),
        "tensorflow": "\n".join(layout_named(manifest.format).plain_reader(folder, manifest)),
        "scalings": scalings[:_MOST_CHANNELS],
        "more_scalings": max(0, len(scalings) - _MOST_CHANNELS),
        "config": yaml.safe_dump(manifest.provenance.config, sort_keys=False, default_flow_style=None),
    }
