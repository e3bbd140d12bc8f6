"""`gridshard export-stats`."""

from collections.abc import Sequence
from pathlib import Path

from gridshard.commands.progress import print_above_bar
from gridshard.commands.run import open_workflow
from gridshard.config.load import load_config
from gridshard.errors import GridshardError, listing, unknown
from gridshard.pipeline.declared import output_prefix
from gridshard.pipeline.paths import OutputPaths
from gridshard.stats.export import export_statistics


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
        target = f"{output_prefix(workflow.config.output)}sources/{name}/moments.json"
        workflow.build(print_above_bar, targets={target})
    paths = OutputPaths.of(workflow.config)
    for written in export_statistics(paths.moments(name), paths.time_mean(name), folder, weights == "area"):
        print(written)
    return 0
