"""`gridshard export-stats`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from gridshard.commands.launch import launch
from gridshard.commands.profile import with_shipped_profiles
from gridshard.config.load import load_config
from gridshard.errors import GridshardError, listing, unknown
from gridshard.pipeline.work import Work
from gridshard.stats.export import export_statistics


def export_stats(
    path: Path, folder: Path, source: str | None, weights: str, time_mean: bool, options: Sequence[str]
) -> int:
    sources = load_config(path).sources
    if source is None and len(sources) > 1:
        raise GridshardError(f"{path} has several sources. Choose with --source: {listing(sources)}.")
    name = source or next(iter(sources))
    if name not in sources:
        raise unknown("source", name, sources)
    asked = {"statistics": {"time_mean": True} if time_mean else {}}
    outcome = launch(
        path,
        with_shipped_profiles(options),
        {"overrides": {"sources": {name: asked}}, "only_statistics": True},
        stdout=sys.stdout,
    )
    work = Work(Path(outcome["output"]))
    for written in export_statistics(work.moments(name), work.time_mean(name), folder, weights == "area"):
        print(written)
    return 0
