# The inputs and params of the rules that plan and publish a target: a dataset, or a source's statistics.

import json
from pathlib import Path

from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.targets import report_is_up_to_date


def is_building():
    return workflow.executor_plugin is not None and not workflow.dryrun


def rerun_if(outdated):
    """An input that is newer than every output if `outdated`, and is ignored otherwise.

    Snakemake cannot see all changes: it misses an older file in the place of an input, and any change to
    the config once .snakemake is gone. gridshard compares with what each target was made from.
    """
    return declared.mark_outdated() if outdated else ancient(declared.outdated_mark())


def target_of(wildcards):
    return TARGETS[wildcards.kind, wildcards.name]


def is_outdated(target):
    return is_forced() or not target.is_up_to_date


def needs_catalog(target):
    """A run that has work to do plans it anew. A dry run shows the plan that is there, if it still holds."""
    if is_outdated(target):
        return is_building() or not target.has_current_catalog()
    return target.catalog_path.exists() and not target.has_current_catalog()


def finished_catalog(target):
    """Until the checkpoint has run, this raises the exception that makes Snakemake wait for it."""
    path = checkpoints.catalog.get(kind=target.kind, name=target.name, key=target.key).output.catalog
    job_of.cache_clear()
    return Catalog.read(Path(path))


@planning
def source_files(wildcards):
    return declared.source_files(target_of(wildcards))


@planning
def given_constants(wildcards):
    return declared.given_files(target_of(wildcards), OUTPUT)


@planning
def catalog_mark(wildcards):
    if not rules.report.output.page.startswith(OUTPUT):
        raise GridshardError("gridshard's module cannot have a `prefix`. Set `output` in its config instead.")
    declared.link_output(FOLDER, create=is_building())
    return rerun_if(needs_catalog(target_of(wildcards)))


@planning
def fallback_inputs(wildcards):
    """The files that an up-to-date target was made from may be gone. Then neither rule applies."""
    if is_outdated(target_of(wildcards)):
        return rerun_if(True)
    return [*source_files(wildcards), *given_constants(wildcards)]


def settings_as_json(wildcards):
    return json.dumps(target_of(wildcards).settings) if workflow.is_main_process else ""


def catalog_options(wildcards, input):
    """What to measure besides. It changes no dataset, so it takes `input`, and is no reason to rerun."""
    sources = target_of(wildcards).sources if workflow.is_main_process else []
    time_mean = [f"--time-mean={name}" for name in sources if SETTINGS.wants_time_mean(name)]
    area_bins = [f"--area-bins={name}" for name in sources if SETTINGS.wants_area_weights(name)]
    return [f"--output={FOLDER}", *time_mean, *area_bins]


def catalog_threads(wildcards):
    """Scanning takes all cores. Statistics that no one asked for follow a dataset, which has scanned."""
    follows = workflow.is_main_process and wildcards.kind == "sources"
    return 1 if follows and not SETTINGS.sources[wildcards.name].statistics else 16


def of_dataset(function):
    """An input function for `manifest`. `function` gets the target and its catalog, once that is made."""
    return planning(lambda wildcards: with_catalog(function, TARGETS["datasets", wildcards.name]))


def of_source(function):
    """The same for `merge`."""
    return planning(lambda wildcards: with_catalog(function, TARGETS["sources", wildcards.name]))


def with_catalog(function, target):
    return function(target, finished_catalog(target))


def catalog_file(target, catalog):
    return ancient(f"{OUTPUT}work/catalog/{target.kind}/{target.name}/{target.key}.json")


def last_spec(target, catalog):
    return ancient(spec_file(catalog.last_job))


def last_result(target, catalog):
    return results([catalog.last_job])[0]


def last_upstream(target, catalog):
    return results(job_of(spec_file(catalog.last_job)).upstream)


def files_to_keep(target, catalog):
    """Snakemake would delete temp() files as soon as they are catalogued."""
    return ancient(declared.source_files(target))


def publishing_mark(target, catalog):
    return rerun_if(not target.is_published_from(catalog))


@planning
def wanted_statistics(wildcards):
    names = [name for name, source in SETTINGS.sources.items() if source.statistics]
    for dataset in (TARGETS["datasets", name] for name in DATASETS):
        known = finished_catalog(dataset) if is_outdated(dataset) else dataset.published.provenance
        names += known.fitted_sources
    for source in (TARGETS["sources", name] for name in names):
        if is_outdated(source):
            finished_catalog(source)  # Snakemake would not find a checkpoint that lies behind a new input
    return [f"{OUTPUT}sources/{name}/moments.json" for name in dict.fromkeys(names)]


@planning
def report_mark(wildcards):
    return rerun_if(not report_is_up_to_date(SETTINGS))
