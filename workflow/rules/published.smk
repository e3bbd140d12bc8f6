# The inputs of the rules that publish, and of `all`. Most are known only once a target's catalog is made.

from pathlib import Path

from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.own_files import check_report_is_free
from gridshard.pipeline.targets import asked_statistics, report_is_up_to_date


def finished_catalog(target):
    """Until the checkpoint has run, this raises the exception that makes Snakemake wait for it."""
    path = checkpoints.catalog.get(kind=target.kind, name=target.name, key=target.key).output.catalog
    job_of.cache_clear()
    if (catalog := Catalog.read(Path(path))) is None:
        raise GridshardError(
            f"{path} is damaged. Run `gridshard verify`, which sets it aside, and run again."
        )
    target.inputs.forget_what_differs(catalog.snapshot)
    return catalog


def of_dataset(function):
    """An input function for `manifest`. `function` gets the target and its catalog, once that is made."""
    return planning(lambda wildcards: with_catalog(function, TARGETS["datasets", wildcards.name]))


def of_source(function):
    """The same for `merge`."""
    return planning(lambda wildcards: with_catalog(function, TARGETS["sources", wildcards.name]))


def with_catalog(function, target):
    return function(target, finished_catalog(target))


def catalog_file(target, catalog):
    """A catalog that has been made again is no reason to publish, but one that is still to be made is."""
    path = f"{OUTPUT}work/catalog/{target.kind}/{target.name}/{target.key}.json"
    return ancient(path) if target.was_planned_since_publishing() else path


def last_spec(target, catalog):
    return ancient(spec_file(catalog.last_job))


def last_result(target, catalog):
    return results([catalog.last_job])[0]


def last_upstream(target, catalog):
    return results(job_of(spec_file(catalog.last_job)).upstream)


def stores_to_keep(target, catalog):
    """Snakemake must not delete a temp() Zarr store before the last job has checked it."""
    if not job_of(spec_file(catalog.last_job)).zarr_marks:
        return []
    return ancient(
        [path for path in declared.source_files(target, is_made_by_a_rule) if is_made_by_a_rule(path)]
    )


def publishing_mark(target, catalog):
    return rerun_if(not target.is_published_from(catalog))


def statistics_if_wanted(name):
    """Each source has its own input function, so that it joins the DAG as early as it can. If it came
    late and fetched a temp() file again, a dataset would be rebuilt after rules downstream had used it."""

    def fitted_sources(dataset):
        known = finished_catalog(dataset) if must_be_built(dataset) else dataset.published.provenance
        return known.fitted_sources

    def wanted(wildcards):
        source = TARGETS["sources", name]
        users = [TARGETS["datasets", each] for each in DATASETS if name in SETTINGS.sources_of(each)]
        is_fitted = (name in fitted_sources(each) for each in sorted(users, key=must_be_built))
        if is_omitted("merge") or not (
            SETTINGS.sources[name].statistics or source.was_damaged or any(is_fitted)
        ):
            return []
        if must_be_built(source):
            finished_catalog(source)  # Snakemake would not find a checkpoint that lies behind a new input
        return f"{OUTPUT}sources/{name}/moments.json"

    return planning(wanted)


@planning
def report_if_wanted(wildcards):
    return f"{OUTPUT}report.html" if not is_omitted("report") else []


def is_omitted(rule):
    """Snakemake would leave out `all` along with that rule, and then want nothing behind a checkpoint."""
    return name_of(rule) in workflow.dag_settings.omit_from


def asked_statistics_options(wildcards, input):
    return [f"--statistics={name}" for name in asked_statistics(SETTINGS)] if workflow.is_main_process else []


@planning
def report_mark(wildcards):
    check_report_is_free(PATHS)
    return rerun_if(not report_is_up_to_date(SETTINGS), PATHS.report)
