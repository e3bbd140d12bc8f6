"""Scan a target's input, check its settings against that, and plan its jobs.

The settings come as JSON on standard input.
"""

import gc
import json
from collections.abc import Sequence
from pathlib import Path

from gridshard.config.load import validate
from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.layouts.manifest import check_given_constants, set_aside_if_broken
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.dataset_jobs import DatasetJobs
from gridshard.pipeline.graph import JobGraph
from gridshard.pipeline.own_files import reserve_dataset, reserve_statistics
from gridshard.pipeline.planned_sources import PlannedSources
from gridshard.pipeline.riders import leave_notes
from gridshard.pipeline.scanning import InputScan
from gridshard.pipeline.scripts import parser_of, say
from gridshard.pipeline.snapshots import stamps_digest
from gridshard.pipeline.targets import DatasetTarget, Target, targets_of
from gridshard.sources.files.merge import merge_headers
from gridshard.stats.sketch import SketchOptions


def main(
    target: Target,
    time_mean: Sequence[str],
    area_bins: Sequence[str],
    from_store: Sequence[str],
    threads: int,
    forced_run: str | None = None,
) -> None:
    config, graph, scan = target.config, JobGraph(target.paths), InputScan(target)
    for path in target.given_files:
        check_given_constants(Path(path))
    if isinstance(target, DatasetTarget):
        reserve_dataset(target.path.parent)
    else:
        reserve_statistics(target.paths, target.name, target.name in time_mean)

    # This comes before the scan, so that a file which changes in between shows as changed next time.
    snapshot = target.inputs.snapshot(target.key, target.patterns, target.given_files)

    files = {}
    for name, headers in scan.headers(forced_run, threads).items():
        with about(f"source '{name}'"):
            files[name] = merge_headers(headers, config.sources[name])
        # No pattern names the files that a virtual dataset points to.
        parts = {part for each in files[name].slices for part in each.stored.parts}
        for part in sorted(parts, key=lambda each: each.path):
            snapshot.inputs.setdefault(part.path, stamps_digest([part]))
    options = {name: SketchOptions(name in time_mean, name in area_bins) for name in target.sources}
    planned = PlannedSources(
        config, files, options, from_store, graph, target.name if isinstance(target, DatasetTarget) else None
    )
    if isinstance(target, DatasetTarget):
        set_aside_if_broken(target.path.parent)
        with about(f"dataset '{target.name}'"):
            dataset = DatasetJobs(target.name, config, planned, graph)
        last_job, fitted = dataset.add_describe(target.settings, snapshot), dataset.fitted_sources
        announcement = dataset.announcement()
    else:
        with about(f"source '{target.name}'"):
            last_job, fitted, announcement = planned.add_merge(target.name, snapshot), [target.name], ""

    scan.check_given_files()
    graph.watch_zarr_stores(last_job, scan.zarr_marks)
    graph.save(due := graph.discard_lost_results(last_job))
    if isinstance(target, DatasetTarget):
        leave_notes(target.paths, target.name, dataset.riders, due)
    fitted_on = {name: planned.fitted_on(name) for name in planned.jobs}
    catalog = Catalog(snapshot=snapshot, last_job=last_job, fitted_on=fitted_on, fitted_sources=fitted)
    catalog.write(target.catalog_path)
    if announcement and not target.is_published_from(catalog):
        say(announcement)


if __name__ == "__main__":
    parser = parser_of(__doc__, "catalog", threads=True)
    parser.add_argument("--output", required=True, help="the config's output folder")
    parser.add_argument("--time-mean", action="append", default=[], metavar="SOURCE")
    parser.add_argument("--area-bins", action="append", default=[], metavar="SOURCE")
    parser.add_argument("--from-store", action="append", default=[], metavar="SOURCE")
    parser.add_argument("--forced-run", help="any name for this run, if it is to trust no earlier one")
    given = parser.parse_args()
    gc.set_threshold(100_000)  # a large archive makes a million objects that all stay
    with open(0, "rb", closefd=False) as stdin:
        settings = json.load(stdin) | {"output": given.output}
    kind, name = given.catalog.parts[-3:-1]
    wanted = targets_of(validate(Config, settings))[kind, name]
    main(wanted, given.time_mean, given.area_bins, given.from_store, given.threads, given.forced_run)
