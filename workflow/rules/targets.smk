# The inputs and params of `catalog`, which plans a target: a dataset, or a source's statistics.

import functools
import json
import os
import uuid


def target_of(wildcards):
    return TARGETS[wildcards.kind, wildcards.name]


def must_be_built(target):
    return is_forced() or not target.is_up_to_date


def must_be_planned(target):
    """A run that has work to do plans it anew. A dry run shows the plan that is there, if it still holds."""
    if must_be_built(target):
        return is_building() or not target.has_current_catalog()
    return target.catalog_path.exists() and not target.has_current_catalog()


def rerun_if(outdated, *outputs):
    """An input that is newer than the outputs if `outdated`, and is ignored otherwise.

    Snakemake cannot see all changes: it misses an older file in the place of an input, and any change to
    the config once .snakemake is gone. gridshard compares with what each target was made from.
    """
    if outdated and is_building():
        declared.date_before_now(outputs)
    return declared.mark_outdated() if outdated else ancient(declared.outdated_mark())


def prepare_output_folder():
    """Reading the Snakefile must change nothing, so this waits until a target is asked for."""
    if not rules.report.output.page.startswith(OUTPUT):
        raise GridshardError("gridshard's module cannot have a `prefix`. Set `output` in its config instead.")
    declared.link_output(FOLDER, create=is_building())


@planning
def source_files(wildcards):
    return declared.source_files(target_of(wildcards), is_made_by_a_rule)


@planning
def given_constants(wildcards):
    return declared.given_files(target_of(wildcards), OUTPUT, is_made_by_a_rule)


@planning
def catalog_mark(wildcards):
    prepare_output_folder()
    target = target_of(wildcards)
    return rerun_if(must_be_planned(target), target.path, target.catalog_path)


@planning
def fallback_inputs(wildcards):
    """With the mark as its input, `missing_input` runs, and stops the run. With the absent file it cannot
    run, and Snakemake goes on with the finished target. That is safe only if no rule can change it."""
    inputs = [*source_files(wildcards), *given_constants(wildcards)]
    may_change = any(is_made_by_a_rule(path) for path in inputs if os.path.exists(path))
    return rerun_if(True) if may_change or must_be_built(target_of(wildcards)) else inputs


def settings_as_json(wildcards):
    return json.dumps(target_of(wildcards).settings) if workflow.is_main_process else ""


def catalog_options(wildcards, input):
    """What to measure besides and where, and whether to forget. That is no reason to rerun, so it takes `input`."""
    sources = target_of(wildcards).sources if workflow.is_main_process else []
    time_mean = [f"--time-mean={name}" for name in sources if SETTINGS.wants_time_mean(name)]
    area_bins = [f"--area-bins={name}" for name in sources if SETTINGS.wants_area_weights(name)]
    from_store = [f"--from-store={name}" for name in sources if SETTINGS.stores_computed_train(name)]
    forced = [f"--forced-run={name_of_this_run()}"] if workflow.dag_settings.forceall else []
    return [f"--output={FOLDER}", *time_mean, *area_bins, *from_store, *forced]


@functools.cache
def name_of_this_run():
    return uuid.uuid4().hex


def catalog_threads(wildcards):
    """Scanning takes all cores. Statistics that no one asked for follow a dataset, which has scanned.
    That leaves little to do, so a lone source asks for no core, and the dataset's jobs start meanwhile."""
    follows = workflow.is_main_process and wildcards.kind == "sources"
    if follows and not SETTINGS.sources[wildcards.name].statistics:
        return 0 if len(SOURCES) == 1 else 1
    return 16
