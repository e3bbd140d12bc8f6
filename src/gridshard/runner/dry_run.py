"""Planning ahead of a dry run or a drawing of the DAG, and saying what is due, why, and at what cost."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator

from gridshard.config.root import Config
from gridshard.errors import collected_warnings, listing
from gridshard.pipeline.build import make_catalog
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.stage import Cost, JobId
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets import KINDS, is_wanted, targets_of
from gridshard.pipeline.targets.dataset import Dataset
from gridshard.runner.resources import cluster_threads, megabytes
from gridshard.threads import usable_cores
from gridshard.units import size_text

_MOST_REASONS = 6


class DryRun:
    def __init__(self, config: Config, asked: Collection[str], forced: bool) -> None:
        """`asked` is from the command line. A name there that is no target's path stands for all targets."""
        self._targets, self._forced = list(targets_of(config).values()), forced
        self._named = [target for target in self._targets if str(target.path) in map(os.path.normpath, asked)]
        self._wants_all = len(self._named) < len(asked) or not asked
        # Planning sets a damaged dataset aside, so the reasons are asked for first.
        self._reasons = {target.path: target.why_stale() for target in self._targets}
        self._catalogs: dict[str, Catalog] = {}  # by the path of each target that is due and planned

    def plan(self, say: Callable[[str], None]) -> None:
        """Make the catalogs, without which Snakemake does not know the other jobs."""
        for target in self._wanted():
            is_misleading = target.catalog_path.exists() and not target.has_current_catalog()
            if (self._is_due(target) or is_misleading) and not self._awaited(target):
                with collected_warnings() as warnings:
                    self._catalogs[str(target.path)] = catalog = make_catalog(target, usable_cores())
                for line in catalog.plan.announcement, *(f"Warning: {warning}" for warning in warnings):
                    if line:
                        say(line)

    def lines(self, started: Iterable[tuple[str, dict[str, str]]]) -> Iterator[str]:
        """`started` has the rule and the wildcards of each job in Snakemake's own dry run."""
        cache = self._targets[0].cache
        of_stages = (rule for kind in KINDS for rule in kind.versions() if rule not in ("catalog", kind.rule))
        rules = dict.fromkeys([*of_stages, *(kind.rule for kind in KINDS)])
        jobs: dict[tuple[str, ...], Cost] = {}  # by the rule, and the job's key or name
        for rule, wildcards in started:
            if "stage" in wildcards:
                jobs[rule, wildcards["key"]] = cache.job(JobId(rule, wildcards["key"])).cost
            elif rule in rules or rule == "report":
                jobs[rule, wildcards.get("name", "")] = Cost()
        for target in self._wanted():
            catalog, is_run = self._catalogs.get(str(target.path)), (target.rule, target.name) in jobs
            if self._forced and catalog:  # Snakemake does not list the jobs behind a catalog that is forced
                jobs |= {job.id: job.cost for job in catalog.jobs(cache)} | {
                    (target.rule, target.name): Cost()
                }
            if isinstance(target, Dataset):
                yield from self._about(target, catalog, is_run)
        by_rule = {
            rule: [cost for job, cost in jobs.items() if job[0] == rule] for rule in (*rules, "report")
        }
        yield from _table(by_rule) if jobs else ["Nothing to do."]

    def _about(self, target: Target, catalog: Catalog | None, is_run: bool) -> Iterator[str]:
        if awaited := self._awaited(target):
            yield f"{target.name}: it waits for {listing(awaited)}, so its jobs are not known yet."
            return
        reasons = self._reasons[target.path] or ["asked for" if is_run else "up to date"]
        more = "; and more" if len(reasons) > _MOST_REASONS else ""
        yield f"{target.name}: {'; '.join(reasons[:_MOST_REASONS])}{more}."
        yield from (f"  {line}" for line in (catalog.plan.transforms if catalog else ()))

    def _wanted(self) -> Iterator[Target]:
        def statistics_of(reader: Target) -> Iterable[str]:
            if catalog := self._catalogs.get(str(reader.path)):
                return catalog.plan.statistics
            return reader.record.statistics if reader.record else ()

        givers = [giver for target in self._named for giver in self._givers(target).values()]
        for target in self._targets:
            if target in self._named + givers or (
                self._wants_all and is_wanted(target, self._targets, statistics_of)
            ):
                yield target

    def _is_due(self, target: Target) -> bool:
        return self._forced or bool(self._reasons[target.path])

    def _givers(self, target: Target) -> dict[str, Target]:
        """The other targets that publish its given constants, by the path of those."""
        by_path = {os.path.realpath(other.path): other for other in self._targets}
        records = {path: os.path.realpath(record) for path, record in target.given_records().items()}
        return {path: by_path[record] for path, record in records.items() if record in by_path}

    def _awaited(self, target: Target) -> list[str]:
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
    yield from ["", "Sizes are estimates, before compression. Nothing was built."]
