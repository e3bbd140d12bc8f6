"""`gridshard info`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from gridshard.errors import GridshardError, listing
from gridshard.layouts import layout_named
from gridshard.layouts.input_list import listed_inputs
from gridshard.layouts.manifest import SourceEntry, lost_files, read_manifest
from gridshard.layouts.stored import load_normalization
from gridshard.pipeline.finding import find_output, named_dataset, no_dataset
from gridshard.quantities.periods import CALENDAR_PERIODS, same_length
from gridshard.report.text import dataset_lines, loading_lines, shape_text
from gridshard.sources.stamp import FileStamp
from gridshard.units import duration_text, size_text


def info(path: Path | None, tensorflow: bool) -> int:
    if named := named_dataset(path):
        folders, left_over = [named], []
    else:
        output = find_output(path)
        if not (folders := output.datasets()):
            raise no_dataset(output.output)
        left_over = list(filter(output.is_left_over, folders))
    if not tensorflow:
        status = 0
        for n, folder in enumerate(folders):
            try:
                print("\n" * bool(n) + _described(folder))
                if folder in left_over:
                    print("  It is left over: the config no longer has it, so no run updates it.")
            except GridshardError as error:
                print(f"Error: {error}", file=sys.stderr)
                status = 1
        return status
    if len(folders) > 1:
        raise GridshardError(
            "--tensorflow prints the reader of one dataset, and there are several. Name one of: "
            f"{listing(folders)}."
        )
    manifest = read_manifest(folders[0])
    layout = layout_named(manifest.format)
    layout.record_features(manifest, manifest.usual_split())  # refuses a layout that has no records
    print("\n".join(layout.plain_reader(folders[0], manifest)))
    return 0


def _described(folder: Path) -> str:
    manifest = read_manifest(folder)
    lines = dataset_lines(folder, manifest)
    if lost := lost_files(folder, manifest):
        raise GridshardError(
            f"{folder} has missing or damaged files: {listing(lost, 3)}. Run the workflow again."
        )
    scalings = load_normalization(folder, manifest)
    for name, channels in scalings.items():
        feature, methods = (
            manifest.features[name],
            dict.fromkeys(scaling.method for scaling in channels.values()),
        )
        lines.append(
            f"  {name}: ({', '.join(feature.axes)}) = {shape_text(feature)}, "
            f"normalized by {' and '.join(methods)}; {listing(channels)}"
        )
    lines.append(
        f"  other features: {listing((name for name in manifest.features if name not in scalings), 30)}"
    )
    inputs = listed_inputs(folder, manifest.provenance)
    lines += [_source_line(name, source, inputs[name]) for name, source in manifest.sources.items()]
    form, version = layout_named(manifest.format).label(manifest), manifest.provenance.versions["gridshard"]
    lines.append(f"  {form}, format {manifest.format_version}, built by gridshard {version}")
    return "\n".join([*lines, "  To read it:", *(f"    {line}" for line in loading_lines(folder, manifest))])


def _source_line(name: str, source: SourceEntry, files: Sequence[FileStamp]) -> str:
    step = ""
    if source.calendar and (seconds := source.step_seconds):
        uneven = (word for word, length in CALENDAR_PERIODS.items() if same_length(seconds, length))
        step = next((f", about every {word}" for word in uneven), f", every {duration_text(seconds)}")
    return (
        f"  source {name}: {source.grid[0]} x {source.grid[1]} cells{step}, "
        f"from {len(files):,} file{'s' * (len(files) != 1)} of "
        f"{size_text(sum(file.size for file in files))}"
    )
