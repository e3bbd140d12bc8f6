"""`gridshard verify`. It deletes nothing: what is damaged is set aside, and the next run makes it again."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gridshard.commands.places import Output, find_output, named_dataset, no_dataset, output_above
from gridshard.errors import GridshardError, listing
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import (
    MANIFEST,
    SET_ASIDE_MANIFEST,
    NewerFormat,
    read_manifest,
    set_aside_if_broken,
)
from gridshard.layouts.verify import Measure, find_faults, stray_shards
from gridshard.ownership import DAMAGED, OwnFiles, has_key, set_aside
from gridshard.pipeline.claim import locked
from gridshard.pipeline.intermediates import damaged_intermediates
from gridshard.pipeline.own_files import own_in_dataset, own_in_statistics
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.targets import targets_of
from gridshard.records.entries import file_entries, measure_file
from gridshard.report.text import dataset_size
from gridshard.stats.stored import MOMENTS, is_of_release_1_0, unsound_files


def verify(path: Path | None) -> int:
    measure = functools.cache(measure_file)  # datasets share the store's blocks
    if folder := named_dataset(path):
        return _run_checks(output_above(folder), lambda: [_verify_dataset(folder, measure)])
    output = find_output(path)
    return _run_checks(output.paths, lambda: list(_verify_output(output, measure)))


def _run_checks(paths: OutputPaths | None, checks: Callable[[], list[bool]]) -> int:
    with ExitStack() as stack:
        if paths and os.access(paths.work, os.W_OK):
            stack.enter_context(locked(paths))
        if not (sound := checks()) and paths:
            raise no_dataset(paths)
        # A block of the store that was set aside may belong to other datasets too.
        for other in paths.output.glob("datasets/*") if paths and not all(sound) else ():
            with suppress(GridshardError, OSError):
                set_aside_if_broken(other)
    return int(not all(sound))


def _verify_output(output: Output, measure: Measure) -> Iterator[bool]:
    paths, config, finished = output.paths, output.config, output.datasets()
    targets = targets_of(config) if config else {}
    for folder in finished:
        if output.is_left_over(folder):
            verdict = "left over, since the config no longer has it; undamaged"
        elif (target := targets.get(("datasets", folder.name))) and not target.is_up_to_date:
            verdict = "sound, but a run would rebuild it"
        else:
            verdict = "sound"
        yield _verify_dataset(folder, measure, verdict)
    begun = filter(own_in_dataset, paths.output.glob("datasets/*"))
    for folder in sorted({*(map(paths.dataset, config.datasets) if config else begun)} - {*finished}):
        print(f"{folder}: NOT FINISHED. It has no {MANIFEST}. Run the workflow.")
        yield False
    asked = {name for name, source in config.sources.items() if source.statistics} if config else set()
    for source in sorted({*asked, *(each.name for each in paths.output.glob("sources/*"))}):
        own = own_in_statistics(paths, source)
        if name := next((each for each in (MOMENTS, MOMENTS + DAMAGED) if each in own), None):
            yield _verify_statistics(own, name)
        elif source in asked:
            print(f"{paths.moments(source)}: MISSING. Run the workflow.")
            yield False
    _verify_intermediates(paths)


def _verify_intermediates(paths: OutputPaths) -> None:
    """No dataset needs them, so they do not decide the exit status."""
    for path in list(damaged_intermediates(paths)):
        print(f"{path} fails its checksum. No dataset is affected, and a run that needs it makes it anew.")
        with suppress(OSError):
            set_aside(path)


def _verify_dataset(folder: Path, measure: Measure, verdict: str = "sound") -> bool:
    name = MANIFEST if (folder / MANIFEST).exists() else SET_ASIDE_MANIFEST
    try:
        manifest = read_manifest(folder, name)
        faults, strays = find_faults(folder, manifest, name, measure), stray_shards(folder, manifest)
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        faults, strays = {name: "is damaged, or has been edited"}, []
    if faults or strays:
        print(f"{folder}: DAMAGED.")
        for file in strays:
            print(f"  {folder / file} is not in the manifest, and a glob would read it. Move it away.")
        for file, why in faults.items():
            print(f"  {os.path.normpath(folder / file)} {why}")
        if faults and name not in own_in_dataset(folder):
            print("  Nothing shows that gridshard wrote it, so it is left alone. Move the folder away.")
        elif faults:
            print(_set_aside(_own_files(folder, [MANIFEST, *faults]), "That and the manifest now end"))
        return False
    if name != MANIFEST:  # what was damaged has been restored
        (folder / name).rename(folder / MANIFEST)
    files = len(list(file_entries(manifest)))
    samples = sum(split.samples for split in manifest.splits.values())
    print(f"{folder}: {verdict}. {files:,} files, {dataset_size(manifest)}, {samples:,} samples.")
    return True


def _verify_statistics(own: OwnFiles, name: str) -> bool:
    path = own.folder / MOMENTS
    if is_of_release_1_0(path):
        print(f"{path}: not checked, since release 1.0 gave it no checksum.")
        return True
    moments = read_checked_json(path.with_name(name))
    unsound = unsound_files(path.parent, moments) if moments else []
    if moments and not unsound:
        if name != path.name:  # what was damaged has been restored
            path.with_name(name).rename(path)
        print(f"{path}: sound.")
        return True
    print(f"{path.parent}: DAMAGED.")
    print(
        f"  {listing(unsound)} is missing, or fails its checksum"
        if moments
        else f"  {path} fails its checksum"
    )
    files = [path, *unsound]
    print(_set_aside([each for each in files if each.name in own], "The statistics now end"))
    return False


def _own_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """An edited manifest must not move files that are not the dataset's."""
    own, found = own_in_dataset(folder), []
    for name in dict.fromkeys(names):
        path = Path(os.path.normpath(folder.resolve() / name))
        in_store = path.parent.name == "store" and has_key(path.name) and path.exists()
        if (name in own or in_store) and not name.endswith(DAMAGED):
            found.append(path)
    return found


def _set_aside(files: Iterable[Path], subject: str) -> str:
    """The file that lists the others comes first, so that it never describes what is not there."""
    try:
        for path in files:
            set_aside(path)
    except OSError as error:
        return f"  It cannot be marked for rebuilding ({error.strerror}). Do not train on it."
    return (
        f"  {subject} in {DAMAGED}, and the next run rebuilds just what is missing.\n"
        "  Or restore it from a copy, and verify again."
    )
