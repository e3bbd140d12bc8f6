"""The inputs of the rules that plan and publish a Target.

Snakemake cannot see every change: it misses an older file in the place of an input, and any change to the
config once .snakemake is gone. So these functions ask `Target.why_stale`, and answer with an input that is
newer than the rule's output if it has to run.
"""

import functools
import itertools
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from gridshard.config.load import config_from_values
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.inputs import is_glob
from gridshard.pipeline.plan.scans import Scans
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets import is_wanted, targets_of
from gridshard.pipeline.targets.report import Report
from gridshard.remote.access import pass_on_to_jobs
from gridshard.remote.urls import is_url
from gridshard.runner import paths, standalone
from gridshard.runner.job_inputs import InputFunction, JobInputs, must_not_fail
from gridshard.runner.run import run_until_exit


class TargetInputs:
    def __init__(self, workflow: Any, rules: Any, checkpoints: Any, config: Any) -> None:
        """This runs while the Snakefile is read, so it only checks the config and looks at no other file."""
        try:
            self.config = config if isinstance(config, Config) else config_from_values(config)
        except GridshardError as error:
            raise WorkflowError(str(error)) from None
        self._workflow, self._rules, self._checkpoints = workflow, rules, checkpoints
        self._targets = targets_of(self.config, standalone.command.inputs if standalone.command else None)
        self._prefix = paths.output_prefix(self.config.output)
        pass_on_to_jobs()
        self.jobs = JobInputs(workflow, self.config.output)
        self._is_made_by_a_rule = self.jobs.users_files.is_made_by_a_rule
        self._scans = Scans()
        self._scan_jobs = functools.cache(self._find_scan_jobs)
        self.jobs.is_forced = functools.cache(lambda: any(map(self._is_forced, self._targets.values())))
        self.jobs.folders_made_by_rules = functools.cache(self._folders_made_by_rules)

    def names(self, kind: str) -> str:
        """A wildcard constraint that matches the names of the targets of this kind, and no others."""
        return f"(?:{'|'.join(re.escape(name) for own, name in self._targets if own == kind) or '(?!)'})"

    def config_as_json(self, wildcards: Any, input: Any) -> str:
        return json.dumps(self.config.model_dump(mode="json", by_alias=True, exclude_unset=True))

    # For `catalog`.

    @must_not_fail
    def source_files(self, wildcards: Any) -> list[str]:
        """Each listed file, and what each glob or folder holds now. A rule's output folder is one input."""
        target, files = self._target(wildcards), list[str]()
        for pattern in itertools.filterfalse(is_url, target.patterns):
            holds_files = is_glob(pattern) or (
                os.path.isdir(pattern) and not self._is_made_by_a_rule(pattern)
            )
            found = [file.path for file in target.inputs.stamps(pattern)] if holds_files else [pattern]
            files += self.jobs.users_files.worth_declaring(found)
        return paths.declarable(files)

    @must_not_fail
    def given_constants(self, wildcards: Any) -> list[str]:
        """Another dataset's normalization.json is no rule's output, so its manifest is asked for instead."""
        target, files = self._target(wildcards), []
        for path, record in target.given_records().items():
            in_output = f"{self._prefix}{os.path.relpath(record, target.output.path)}"
            spellings = in_output, record, os.path.abspath(record), os.path.relpath(record)
            files.append(next(filter(self._is_made_by_a_rule, spellings), path))
        return paths.declarable(files)

    @must_not_fail
    def scanned_headers(self, wildcards: Any) -> list[str]:
        """The receipts of the jobs that scan a large archive. They run only if the target is to be built."""
        if is_wanted := self._is_building and self._must_be_built(self._target(wildcards)):
            self._begin_run(may_write=True)
        return self.jobs.receipts(self._scan_jobs(wildcards.kind, wildcards.name, is_wanted))

    @must_not_fail
    def catalog_trigger(self, wildcards: Any) -> str:
        """A run plans a stale target anew. A dry run shows the last plan, if that still holds."""
        target = self._target(wildcards)
        if self._must_be_built(target):
            must_run = self._is_building or not target.has_current_catalog()
        else:  # it needs no catalog, but Snakemake would follow one that is there
            must_run = target.catalog_path.exists() and not target.has_current_catalog()
        self._begin_run(must_run)
        return self._trigger(must_run, target.path, target.catalog_path)

    @must_not_fail
    def missing_input(self, wildcards: Any) -> list[str] | str:
        """The input of the rule `missing_input`.

        If the target may have to be rebuilt, this is the trigger, so the rule runs and names the absent file.
        Otherwise it is the absent file. Then the rule cannot run, and Snakemake keeps the published target.
        """
        files = [*self.source_files(wildcards), *self.given_constants(wildcards)]
        may_change = any(self._is_made_by_a_rule(path) for path in files if os.path.exists(path))
        return self._trigger(True) if may_change or self._must_be_built(self._target(wildcards)) else files

    @must_not_fail
    def catalog_threads(self, wildcards: Any) -> int:
        """Snakemake asks this only of a job that will run, such as one whose input a user's rule remakes."""
        self._begin_run(may_write=True)
        # Statistics that only a dataset needs are planned after it, so their headers are scanned by then.
        return 16 if self._target(wildcards).is_asked_for else 1

    # For `publish`. Snakemake calls these again once the target's catalog has been made.

    @must_not_fail
    def catalog(self, wildcards: Any) -> str:
        """Publishing must follow a catalog that is yet to be made, but not rerun just since one is newer."""
        target = self._target(wildcards)
        self._finished_catalog(target)
        path = f"{self._prefix}{target.catalog_path.relative_to(target.output.path)}"
        is_newer = (
            not target.path.exists() or target.catalog_path.stat().st_mtime > target.path.stat().st_mtime
        )
        return ancient(path) if is_newer else path

    @must_not_fail
    def last_results(self, wildcards: Any) -> list[str]:
        return self.jobs.receipts(self._finished_catalog(self._target(wildcards)).plan.last_jobs)

    @must_not_fail
    def zarr_stores(self, wildcards: Any) -> list[str]:
        """Snakemake must not delete a `temp()` store before publishing has checked that it is unchanged."""
        has_stores = self._finished_catalog(self._target(wildcards)).zarr_stores
        return (
            ancient(list(filter(self._is_made_by_a_rule, self.source_files(wildcards)))) if has_stores else []
        )

    @must_not_fail
    def publish_trigger(self, wildcards: Any) -> str:
        target = self._target(wildcards)
        return self._trigger(bool(target.why_stale(self._finished_catalog(target).snapshot)))

    # For `all`, `report` and `probe`.

    def wanted(self) -> list[InputFunction]:
        """A function for each target, so that one which waits for a checkpoint does not hold up the others.

        A target that joined the DAG late might have a `temp()` file fetched again. Other datasets of that
        file would then be rebuilt after the user's rules had already read them.
        """
        return [
            must_not_fail(functools.partial(self._path_if_wanted, target))
            for target in self._targets.values()
        ]

    @must_not_fail
    def report_if_wanted(self, wildcards: Any) -> list[str]:
        return [] if self._is_omitted("report") else [f"{self._prefix}report.html"]

    @must_not_fail
    def report_trigger(self, wildcards: Any) -> str:
        report = Report(self.config)
        report.check_name_is_free()  # Snakemake deletes a rule's output before the rule runs
        self._begin_run(is_stale := bool(report.why_stale()))
        return self._trigger(is_stale, report.output.report)

    def _path_if_wanted(self, target: Target, wildcards: Any) -> list[str]:
        def statistics_of(reader: Target) -> Iterable[str]:
            if reader.record and not self._must_be_built(reader):
                return reader.record.statistics
            return self._finished_catalog(reader).plan.statistics

        if self._is_omitted(target.rule) or not is_wanted(target, self._targets.values(), statistics_of):
            return []
        if not target.is_asked_for and self._must_be_built(target):
            # Ask for its checkpoint here. Snakemake overlooks one that only a newly added input depends on.
            self._finished_catalog(target)
        return [self._path_of(target)]

    def _find_scan_jobs(self, kind: str, name: str, is_wanted: bool) -> list[JobId]:
        return (self._scans.save if is_wanted else self._scans.finished)(self._targets[kind, name])

    def _finished_catalog(self, target: Target) -> Catalog:
        """Until the checkpoint has run, this raises the exception that makes Snakemake wait for it."""
        self._checkpoints.catalog.get(kind=target.kind, name=target.name, key=target.key)
        self.jobs.job.cache_clear()
        catalog: Catalog = target.cache.load(target.catalog_path)
        target.inputs.forget_what_differs(catalog.snapshot)
        return catalog

    def _begin_run(self, may_write: bool) -> None:
        """Take the lease. That happens only once a target is asked for, not while the Snakefile is read."""
        if not self._rules.report.output.page.startswith(self._prefix):
            raise GridshardError(
                "gridshard's module cannot have a `prefix`. Set `output` in its config instead."
            )
        paths.link_output(self.config.output)
        if self._is_building:
            run_until_exit(self.config, self._workflow.dag_settings.forceall, may_write)

    def _trigger(self, must_run: bool, *outputs: Path) -> str:
        """An input that makes its rule run, or one that Snakemake ignores."""
        if not must_run:
            return ancient(paths.trigger())
        return paths.touched_trigger(outputs if self._is_building else ())

    def _must_be_built(self, target: Target) -> bool:
        return self._is_forced(target) or bool(target.why_stale())

    def _is_forced(self, target: Target) -> bool:
        """Whether the user has asked to make the target again, or to rerun one of its rules."""
        settings = self._workflow.dag_settings
        own = {self._path_of(target), *map(self._name_of, target.versions())}
        forced = [*settings.forcerun, *(settings.targets if settings.forcetargets else ())]
        return bool(settings.forceall or not own.isdisjoint(map(os.path.normpath, forced)))

    def _path_of(self, target: Target) -> str:
        return f"{self._prefix}{target.path.relative_to(target.output.path)}"

    @property
    def _is_building(self) -> bool:
        return self._workflow.executor_plugin is not None and not (
            self._workflow.dryrun or self._workflow.touch
        )

    def _is_omitted(self, rule: str) -> bool:
        """Whether --omit-from names it. `all` must not need such a rule, or Snakemake omits `all` too."""
        return self._name_of(rule) in self._workflow.dag_settings.omit_from

    def _name_of(self, rule: str) -> str:
        """A rule's name, with the prefix that the user's `use rule` gave it."""
        return getattr(self._rules, rule).rule.name

    def _folders_made_by_rules(self) -> set[Path]:
        listed = {pattern for source in self.config.sources.values() for pattern in source.files}
        return {Path(path) for path in listed if os.path.isdir(path) and self._is_made_by_a_rule(path)}

    def _target(self, wildcards: Any) -> Target:
        return self._targets[wildcards.kind, wildcards.name]
