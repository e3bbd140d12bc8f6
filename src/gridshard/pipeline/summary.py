"""What a run of gridshard's own Snakefile says when it has ended well."""

from collections.abc import Iterator

from gridshard.config.root import Config
from gridshard.errors import GridshardError, listing
from gridshard.files import read_json
from gridshard.layouts.manifest import MANIFEST, read_manifest
from gridshard.ownership import keyed_files
from gridshard.pipeline.own_files import own_in_dataset
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.targets import DatasetTarget, report_is_up_to_date, targets_of
from gridshard.report.text import audit_lines, dataset_lines, loading_lines
from gridshard.stats.stored import AUDIT, read_beside
from gridshard.units import size_text

_WORTH_CLEANING = 1_000_000_000


def check_all_built(config: Config) -> None:
    """A run that was asked for every dataset must not end well with a stale one."""
    datasets = (each for each in targets_of(config).values() if isinstance(each, DatasetTarget))
    if stale := [each.name for each in datasets if not each.is_up_to_date]:
        raise GridshardError(f"the input of {listing(stale)} changed during the run. Run again.")


def summary(config: Config, probed: bool) -> Iterator[str]:
    """Of the targets that are up to date. Those that the run did not ask for may not be."""
    paths = OutputPaths.of(config)
    finished = [each for each in targets_of(config).values() if each.is_up_to_date]
    folders = [each.path.parent for each in finished if isinstance(each, DatasetTarget)]
    manifests = {folder: read_manifest(folder) for folder in folders}
    for folder, manifest in manifests.items():
        yield from dataset_lines(folder, manifest)
    for target in (each for each in finished if not isinstance(each, DatasetTarget)):
        yield f"Statistics are in {target.path}"
        yield from (
            f"  Warning: {line}"
            for line in audit_lines(read_beside(target.path, AUDIT)["summary"], target.path.with_name(AUDIT))
        )
    others = (each for each in sorted(paths.output.glob("datasets/*")) if each.name not in config.datasets)
    if left_over := [each for each in others if MANIFEST in own_in_dataset(each)]:
        yield f"Left over from another config, and not kept up to date: {listing(left_over)}"
    intermediates = (path for folder in ("sample", "copies") for path in keyed_files(paths.work / folder))
    if (spare := sum(path.stat().st_size for path in intermediates)) > _WORTH_CLEANING:
        yield f"`gridshard clean` would free {size_text(spare)} of intermediates."
    if report_is_up_to_date(config):
        yield f"Pictures are in {paths.report}"
    if folders:
        yield from ["", "To read one:"]
        yield from (f"  {line}" for line in loading_lines(folders[0], manifests[folders[0]]))
    if probed:
        yield from _probe_lines(paths)


def _probe_lines(paths: OutputPaths) -> Iterator[str]:
    probe = read_json(paths.probe)
    where = (
        "where TensorFlow finds no GPU, so on the CPU"
        if probe["device"] == "CPU"
        else f"on its {probe['device']}"
    )
    yield from ["", f"Probe on {probe['host']}, {where}:"]
    for name, each in probe["datasets"].items():
        yield (
            f"  {name}: {each['samples_a_second']:,.0f} samples per second "
            f"in batches of {each['batch_size']}, {each['waiting']:.0%} of the time waiting for data"
        )
