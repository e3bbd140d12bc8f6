"""What `--dry-run` says: which datasets and exports would be built, why, and at what cost."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack

from gridshard.config.root import Config
from gridshard.errors import GridshardError, collected_warnings, listing
from gridshard.pipeline.build import make_catalog
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.lease import lease
from gridshard.pipeline.plan.scans import Scans
from gridshard.pipeline.stage import Cost, Job, JobId
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets import KINDS, STAGE_RULES, is_wanted, targets_of
from gridshard.pipeline.targets.dataset import Dataset
from gridshard.pipeline.targets.exports import Export
from gridshard.runner.resources import cluster_threads, megabytes
from gridshard.synthetic import write_demo_files
from gridshard.threads import usable_cores
from gridshard.units import size_text

_MOST_REASONS = 6
_MOST_SCAN_SECONDS = 600  # of one core
_RULES = ["scan", *STAGE_RULES, *(kind.rule for kind in KINDS), "report"]  # in the order of the table


class DryRun:
    def __init__(self, config: Config, asked: Collection[str], forced: bool) -> None:
        """`asked` has the targets on the command line. Any other, such as report.html, needs all targets."""
        self._targets, self._forced = list(targets_of(config).values()), forced
        self._named = [target for target in self._targets if str(target.path) in map(os.path.normpath, asked)]
        self._wants_all = len(self._named) < len(asked) or not asked
        self._reasons: dict[str, list[str]] = {}  # by each target's path
        self._catalogs: dict[str, Catalog] = {}  # likewise, for those that are due and planned
        self._planned_scans = Scans()
        self._scans: dict[str, list[Job]] = {}  # likewise, for those whose headers are left to these jobs

    def plan(self, say: Callable[[str], None]) -> None:
        """Make the catalogs, without which Snakemake does not know the other jobs.

        During another run, or in a folder that is read-only, the catalogs that are there have to do.
        """
        with ExitStack() as stack:
            try:
                stack.enter_context(lease(self._targets[0].output))
                refusal = None
            except GridshardError as error:
                refusal = error
            if not refusal:
                write_demo_files(pattern for target in self._targets for pattern in target.patterns)
            # Planning sets a damaged dataset aside, so the reasons are asked for first.
            self._reasons = {str(target.path): target.why_stale() for target in self._targets}
            for target in filter(self._needs_catalog, self._wanted()):
                if refusal and not target.has_current_catalog():
                    raise refusal
                if not refusal and self._leaves_scan_to_jobs(target):
                    continue
                with collected_warnings() as warnings:
                    catalog = (
                        target.cache.load(target.catalog_path)
                        if refusal
                        else make_catalog(target, usable_cores())
                    )
                self._catalogs[str(target.path)] = catalog
                for line in catalog.plan.announcement, *(f"Warning: {warning}" for warning in warnings):
                    if line:
                        say(line)

    def lines(self, started: Iterable[tuple[str, dict[str, str]]]) -> Iterator[str]:
        """`started` has the rule and the wildcards of each job in Snakemake's own dry run."""
        cache = self._targets[0].cache
        jobs: dict[tuple[str, ...], Cost] = {}  # by the rule, and the job's key or the target's name
        for rule, wildcards in started:
            if rule in STAGE_RULES:
                jobs[rule, wildcards["key"]] = cache.job(JobId(rule, wildcards["key"])).cost
            elif rule in _RULES:
                jobs[rule, wildcards.get("name", "")] = Cost()
        for target in self._wanted():
            catalog = self._catalogs.get(str(target.path))
            if scans := self._scans.get(str(target.path)):
                jobs |= {job.id: job.cost for job in scans}
                yield (
                    f"{target.name}: its jobs are not known until the headers of its files have been read. "
                    "To run only that, use `--until catalog` in place of `--dry-run`."
                )
            elif isinstance(target, Dataset | Export):
                yield from self._about(target, catalog, (target.rule, target.name) in jobs)
            if self._forced and catalog:  # Snakemake does not list the jobs behind a catalog that is forced
                jobs |= {job.id: job.cost for job in catalog.jobs(cache)}
                jobs[target.rule, target.name] = Cost()
        by_rule = {rule: [cost for job, cost in jobs.items() if job[0] == rule] for rule in _RULES}
        yield from _table(by_rule) if jobs else ["Nothing to do."]

    def _about(self, target: Target, catalog: Catalog | None, is_run: bool) -> Iterator[str]:
        if awaited := self._awaited(target):
            yield f"{target.name}: it waits for {listing(awaited)}, so its jobs are not known yet."
            return
        reasons = self._reasons[str(target.path)] or ["asked for" if is_run else "up to date"]
        more = "; and more" if len(reasons) > _MOST_REASONS else ""
        yield f"{target.name}: {'; '.join(reasons[:_MOST_REASONS])}{more}."
        yield from (f"  {line}" for line in (catalog.plan.transforms if catalog else ()))

    def _wanted(self) -> Iterator[Target]:
        def statistics_of(reader: Target) -> Iterable[str]:
            if catalog := self._catalogs.get(str(reader.path)):
                return catalog.plan.statistics
            return reader.record.statistics if reader.record else ()

        named = self._named + [giver for target in self._named for giver in self._givers(target).values()]
        for target in self._targets:
            if target in named or (self._wants_all and is_wanted(target, self._targets, statistics_of)):
                yield target

    def _leaves_scan_to_jobs(self, target: Target) -> bool:
        """Whether the target has too many unread headers for a dry run, which may be on a login node."""
        due = self._planned_scans.due(target)
        if sum(job.cost.seconds for job in due) > _MOST_SCAN_SECONDS:
            self._scans[str(target.path)] = due
        return str(target.path) in self._scans

    def _is_due(self, target: Target) -> bool:
        return self._forced or bool(self._reasons[str(target.path)])

    def _needs_catalog(self, target: Target) -> bool:
        is_misleading = target.catalog_path.exists() and not target.has_current_catalog()
        return (self._is_due(target) or is_misleading) and not self._awaited(target)

    def _givers(self, target: Target) -> dict[str, Target]:
        """The datasets that publish the target's `given` constants, by the path of each file of constants."""
        by_path = {os.path.realpath(other.path): other for other in self._targets}
        records = {path: os.path.realpath(record) for path, record in target.given_records().items()}
        return {path: by_path[record] for path, record in records.items() if record in by_path}

    def _awaited(self, target: Target) -> list[str]:
        """The target's files of constants that this run would make anew."""
        return [path for path, giver in self._givers(target).items() if self._is_due(giver)]


def _table(by_rule: dict[str, list[Cost]]) -> Iterator[str]:
    table = [["stage", "jobs", "reads", "writes", "memory per job"]]
    total = [cost for costs in by_rule.values() for cost in costs]
    for rule, costs in (by_rule | {"total": total}).items():
        if costs:
            memory = max(megabytes(cost, cluster_threads(cost)) for cost in costs) * 1e6
            sizes = sum(cost.reads for cost in costs), sum(cost.writes for cost in costs), memory
            is_heavy = any(cost.memory for cost in costs)
            table.append([rule, f"{len(costs):,}", *(size_text(size) if is_heavy else "-" for size in sizes)])
    yield from ["", *(f"{row[0]:<11}{row[1]:>6}{row[2]:>10}{row[3]:>10}{row[4]:>16}" for row in table)]
    if fetched := sum(cost.fetches for cost in total):
        yield from ["", f"The jobs fetch {size_text(fetched)} of GRIB messages from servers."]
    yield from ["", "Sizes are estimates, before compression. Nothing was built."]
