"""What `gridshard run --dry-run` adds to Snakemake's: why each dataset is due, and how much its jobs move."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gridshard.config.root import Config
from gridshard.errors import GridshardError, listing
from gridshard.layouts.manifest import (
    MANIFEST,
    SET_ASIDE_MANIFEST,
    InputFile,
    Provenance,
    lost_files,
    read_manifest,
)
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.intermediates import load_spec
from gridshard.pipeline.jobs import VERSIONS, Cost, Job, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.resources import cluster_threads, megabytes
from gridshard.pipeline.targets import DatasetTarget, Target, targets_of
from gridshard.report.text import chain_lines
from gridshard.units import size_text

_MOST_REASONS = 6
_SHOWN = 60  # characters of a value


def dry_run_lines(config: Config, outputs: Mapping[str, bool], forced: bool) -> Iterator[str]:
    """`outputs` are all those of Snakemake's DAG, each with whether it would be made."""
    pending = {os.path.realpath(path): is_pending for path, is_pending in outputs.items()}
    costs: dict[str, list[Cost]] = {stage: [] for stage in [*VERSIONS, "report"]}
    due: dict[JobId, Job] = {}
    due_outputs = {path for path, is_pending in pending.items() if is_pending}
    for target in targets_of(config).values():
        is_dataset, catalog = isinstance(target, DatasetTarget), Catalog.read(target.catalog_path)
        if os.path.realpath(target.path) not in pending:
            continue
        if awaited := target.awaited_constants(due_outputs):
            yield f"{target.name}: it waits for {listing(awaited)}, so its jobs are not known yet."
            continue
        if not catalog or (target.is_up_to_date and not (forced and pending[os.path.realpath(target.path)])):
            yield from [f"{target.name}: up to date."] if is_dataset else []
            continue
        due |= catalog.jobs(target.paths, only_due=True) or {}
        for job in (catalog.jobs(target.paths) or {}).values() if forced else ():
            # Snakemake does not list the jobs behind a catalog that is forced.
            if pending.get(os.path.realpath(target.paths.result(job.id)), True):
                due[job.id] = job
        if is_dataset:
            costs["manifest"].append(Cost())
            reasons = _reasons(target, catalog)
            more = "; and more" if len(reasons) > _MOST_REASONS else ""
            yield f"{target.name}: {'; '.join(reasons[:_MOST_REASONS])}{more}."
            outline = load_spec(target.paths.spec(catalog.last_job))[2].outline
            yield from (f"  {line}" for line in chain_lines(outline.sources))
    for job in due.values():
        costs[job.id.stage].append(job.cost)
    if pending.get(os.path.realpath(OutputPaths.of(config).report)):
        costs["report"].append(Cost())
    yield from _table(costs) if any(costs.values()) else ["Nothing to do."]


def _table(by_stage: dict[str, list[Cost]]) -> Iterator[str]:
    table = [["stage", "jobs", "reads", "writes", "memory per job"]]
    for stage, costs in (by_stage | {"total": [cost for each in by_stage.values() for cost in each]}).items():
        if costs:
            memory = max(megabytes(each, cluster_threads(each)) for each in costs) * 1e6
            sizes = sum(each.reads for each in costs), sum(each.writes for each in costs), memory
            is_heavy = any(each.memory for each in costs)
            table.append(
                [stage, f"{len(costs):,}", *(size_text(each) if is_heavy else "-" for each in sizes)]
            )
    yield from ["", *(f"{row[0]:<11}{row[1]:>6}{row[2]:>10}{row[3]:>10}{row[4]:>16}" for row in table)]
    yield from ["", "Sizes are estimates, before compression. Nothing was built."]


def _reasons(target: Target, catalog: Catalog) -> list[str]:
    """They come from comparing the provenance of the dataset that is there with that of the planned one."""
    folder = target.path.parent
    names = [name for name in (MANIFEST, SET_ASIDE_MANIFEST) if (folder / name).exists()]
    if not names:
        return ["not built yet"]
    try:
        manifest = read_manifest(folder, names[0])
    except GridshardError:
        return ["its manifest is damaged"]
    found: Provenance = manifest.provenance
    wanted: Provenance = load_spec(target.paths.spec(catalog.last_job))[2].outline.provenance
    if found.snapshot is None:
        return [f"it was built by gridshard {found.versions['gridshard']}"]
    reasons = list(_changed_keys(found.config, wanted.config, ()))
    for source, files in wanted.inputs.items():
        reasons += _changed_files(found.inputs.get(source, []), files)
    given = catalog.snapshot.given.items()
    reasons += [
        f"changed constants: {path}" for path, now in given if found.snapshot.given.get(path, now) != now
    ]
    reasons += [
        f"gridshard's `{name}` has changed" for name, n in found.stages.items() if VERSIONS.get(name) != n
    ]
    if target.is_marked_outdated:
        reasons.append("--forceall has read its input anew")
    if lost := lost_files(folder, manifest):
        reasons.append(f"missing or damaged: {listing(lost, 3)}")
    if manifest.build != catalog.last_job.key:
        return reasons or ["the files that its source matches have changed"]
    return reasons or ["asked for" if names[0] == MANIFEST else "its manifest was set aside"]


def _changed_keys(before: Any, after: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _changed_keys(before.get(key), after.get(key), (*path, key))
        if before == after and list(before) != list(after):
            yield f"the order of `{'.'.join(path)}` has changed"
    elif before != after:
        old, new = _around_first_difference(
            *("unset" if each is None else str(each) for each in (before, after))
        )
        yield f"`{'.'.join(path[2:] if path[0] == 'datasets' else path)}` was {old} and is {new}"


def _around_first_difference(before: str, after: str) -> Iterator[str]:
    shared = os.path.commonprefix([before, after])
    start = max(0, len(shared) - _SHOWN // 2) if max(len(before), len(after)) > _SHOWN else 0
    for text in before, after:
        yield "..." * (start > 0) + text[start : start + _SHOWN] + "..." * (len(text) > start + _SHOWN)


def _changed_files(before: Sequence[InputFile], after: Sequence[InputFile]) -> list[str]:
    old, new = ({each.path: each for each in files} for files in (before, after))
    changes = {
        "new input": [path for path in new if path not in old],
        "changed input": [path for path in new if path in old and old[path] != new[path]],
        "input gone": [path for path in old if path not in new],
    }
    return [f"{how}: {listing(paths, 3)}" for how, paths in changes.items() if paths]
