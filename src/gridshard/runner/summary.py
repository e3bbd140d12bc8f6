"""What a run of gridshard's own Snakefile says when it has ended well."""

from collections.abc import Iterator

from gridshard.config.root import Config
from gridshard.errors import GridshardError, listing
from gridshard.files import read_json
from gridshard.layouts.manifest import read_manifest
from gridshard.pipeline.inputs import Inputs
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.targets import targets_of
from gridshard.pipeline.targets.dataset import Dataset
from gridshard.pipeline.targets.exports import Export
from gridshard.pipeline.targets.report import Report
from gridshard.report.text import loading_lines
from gridshard.units import size_text

_WORTH_CLEANING = 1_000_000_000


def summary(
    config: Config, probed: bool, wanted_all: bool = False, inputs: Inputs | None = None
) -> Iterator[str]:
    """Describe the targets that are up to date. With `wanted_all`, it is an error if a dataset is not."""
    targets, report = targets_of(config, inputs).values(), Report(config)
    finished, output = [target for target in targets if not target.why_stale()], report.output
    if wanted_all and (
        stale := [target.name for target in targets if target.is_asked_for and target not in finished]
    ):
        raise GridshardError(f"the input of {listing(stale)} changed during the run. Run again.")
    for target in finished:
        yield from target.summary()
        yield from (f"  Warning: {warning}" for warning in target.warnings())
    left_over = [
        folder
        for kind in (Dataset, Export)
        for folder in sorted(output.path.glob(f"{kind.kind}/*"))
        if folder.name not in kind.names(config) and kind.record_name in kind.own_files(folder)
    ]
    if left_over:
        yield f"Left over from another config, and not kept up to date: {listing(left_over)}"
    intermediates = (
        path for pattern in ("sample/*/*.spool", "copies/*") for path in output.cache.glob(pattern)
    )
    if (spare := sum(path.stat().st_size for path in intermediates)) > _WORTH_CLEANING:
        yield f"`gridshard clean` would free {size_text(spare)} of intermediates."
    if not report.why_stale() and not all(isinstance(target, Export) for target in finished):
        yield f"Pictures are in {output.report}"
    if folder := next((target.path.parent for target in finished if isinstance(target, Dataset)), None):
        yield from [
            "",
            "To read one:",
            *(f"  {line}" for line in loading_lines(folder, read_manifest(folder))),
        ]
    if probed:
        yield from _probe_lines(output)


def _probe_lines(output: OutputFolder) -> Iterator[str]:
    probe = read_json(output.probe)
    where = (
        "where it finds no GPU, so on the CPU" if probe["device"] == "CPU" else f"on its {probe['device']}"
    )
    yield from ["", f"Probe on {probe['host']}, {where}:"]
    for name, speed in probe["datasets"].items():
        yield (
            f"  {name}: {speed['samples_a_second']:,.0f} samples per second "
            f"in batches of {speed['batch_size']}, {speed['waiting']:.0%} of the time waiting for data"
        )
