"""`gridshard export-stats`."""

from collections.abc import Sequence
from pathlib import Path

from gridshard.config.load import load_config
from gridshard.errors import GridshardError, listing, unknown
from gridshard.runner.paths import output_prefix
from gridshard.runner.start import open_workflow
from gridshard.stats.export import export_statistics
from gridshard.stats.stored import MOMENTS, TIME_MEAN


def export_stats(
    config: Path, folder: Path, source: str | None, weights: str, time_mean: bool, options: Sequence[str]
) -> int:
    sources = load_config(config).sources
    if source is None and len(sources) > 1:
        raise GridshardError(f"{config} has several sources. Choose with --source: {listing(sources)}.")
    name = source or next(iter(sources))
    if name not in sources:
        raise unknown("source", name, sources)
    asked = {"sources": {name: {"statistics": {"time_mean": True}}}} if time_mean else {}
    with open_workflow(config, options, asked) as workflow:
        workflow.arguments.targets = {f"{output_prefix(workflow.config.output)}sources/{name}/{MOMENTS}"}
        workflow.build()
    measured = Path(workflow.config.output, "sources", name)
    for written in export_statistics(measured / MOMENTS, measured / TIME_MEAN, folder, weights == "area"):
        print(written)
    return 0
