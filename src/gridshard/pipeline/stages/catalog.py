"""Scanning the input, checking the config against it, and planning every other job."""

import gc
import pickle
import shutil

from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.files import write_json
from gridshard.pipeline.graph import Graph
from gridshard.pipeline.inputs import describe_inputs, fingerprint, used_sources
from gridshard.pipeline.job import Job, say
from gridshard.pipeline.plan_dataset import DatasetPlan
from gridshard.pipeline.plan_source import SourcePlan
from gridshard.pipeline.specs import ReportSpec
from gridshard.pipeline.state import State
from gridshard.pipeline.summary import forecast
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.stamp import FileStamp
from gridshard.stats.rules import ScalingResolver


def run(job: Job) -> None:
    work = job.work
    gc.set_threshold(100_000)  # a large archive makes a million objects that all stay
    config: Config = pickle.loads(work.config.read_bytes())
    taken = fingerprint(config)
    for folder in "specs", "grids":
        shutil.rmtree(work.root / folder, ignore_errors=True)
    graph, resolver = Graph(work), ScalingResolver()

    sources: dict[str, SourcePlan] = {}
    parts: list[FileStamp] = []
    for name in used_sources(config):
        source = config.sources[name]
        with about(f"source '{name}'"):
            series = merge_headers(scan_source(source, work.root / "headers", job.threads), source)
            parts += [part for file_slice in series.slices for part in file_slice.stored.parts]
            sources[name] = SourcePlan(name, series, config, graph)
    plans, datasets = {}, {}
    for name in config.datasets:
        with about(f"dataset '{name}'"):
            plans[name] = DatasetPlan(name, config, sources, graph, resolver)
    for name, plan in plans.items():
        with about(f"dataset '{name}'"):
            datasets[name] = plan.plan()
    for name in (each for each in sources if config.sources[each].statistics):
        with about(f"source '{name}'"):
            sources[name].plan_statistics()

    statistics = {
        name: {"job": plan.merge, "fitted_on": plan.fitted_on, "time_mean": plan.time_mean}
        for name, plan in sources.items()
        if plan.merge
    }
    unfitted = {name: plan.fitted_on for name, plan in sources.items() if not plan.merge}
    lasts = {str(work.dataset(name)): planned["job"] for name, planned in datasets.items()}
    report = graph.add("report", ReportSpec(lasts), lasts.values(), "report.html") if lasts else None
    inputs = describe_inputs(taken, [*parts, *resolver.stamps])
    contents = {"datasets": datasets, "statistics": statistics, "unfitted": unfitted, "report": report}
    write_json(work.catalog, inputs | contents | {"jobs": graph.jobs})
    State(work).reconcile()
    for name, planned in datasets.items():
        if not work.result(planned["job"]).exists():
            say(forecast(name, planned))
