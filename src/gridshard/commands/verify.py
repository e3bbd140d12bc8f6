"""`gridshard verify`. It sets damaged files aside, and the next run makes them again."""

import functools
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_checked
from gridshard.layouts.manifest import set_aside_if_broken
from gridshard.layouts.verify import Measure
from gridshard.ownership import DAMAGED, ZARR_ROOT, has_key, set_aside
from gridshard.pipeline.cache import JOB, RECEIPT, RESULT, SPEC, Cache
from gridshard.pipeline.catalog import catalog_files
from gridshard.pipeline.finding import Found, find_output, named_target, no_dataset, output_above
from gridshard.pipeline.lease import lease
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets import KINDS, targets_of
from gridshard.pipeline.targets.dataset import Dataset
from gridshard.pipeline.targets.exports import Export
from gridshard.records.entries import measure_file


def verify(path: Path | None) -> int:
    measure = functools.cache(measure_file)  # datasets share the store's blocks
    kind, folder = (named_target(path) if path else None) or (Dataset, None)
    found = None if folder else find_output(path)
    output = found.output if found else output_above(folder or Path(), kind.kind)
    with ExitStack() as stack:
        if output and os.access(output.work, os.W_OK):
            stack.enter_context(lease(output))
        sound = list(_verify_output(found, measure)) if found else [_verify(kind, folder or Path(), measure)]
        if output and not sound:
            raise no_dataset(output)
        # A block of the store that was set aside may belong to other datasets too.
        for other in output.path.glob("datasets/*") if output and not all(sound) else ():
            with suppress(GridshardError, OSError):
                set_aside_if_broken(other)
    return int(not all(sound))


def _verify_output(found: Found, measure: Measure) -> Iterator[bool]:
    targets = targets_of(found.config) if found.config else {}
    for kind in KINDS:
        asked = {
            target.path.parent for target in targets.values() if type(target) is kind and target.is_asked_for
        }
        for folder in sorted({*asked, *found.output.path.glob(f"{kind.kind}/*")}):
            target, own = targets.get((kind.kind, folder.name)), kind.own_files(folder)
            is_left_over = kind is Dataset and found.is_left_over(folder)
            is_left_over |= kind is Export and bool(found.config) and not target
            if kind.record_name in own or kind.record_name + DAMAGED in own or folder in found.datasets():
                verdict = "sound, but a run would rebuild it" if target and target.why_stale() else "sound"
                verdict = (
                    "left over, since the config no longer has it; undamaged" if is_left_over else verdict
                )
                yield _verify(kind, folder, measure, verdict)
            elif folder in asked or (kind in (Dataset, Export) and own and not found.config):
                print(f"{folder}: NOT FINISHED. It has no {kind.record_name}. Run the workflow.")
                yield False
    _verify_cache(Cache(found.output))


def _verify(kind: type[Target], folder: Path, measure: Measure, verdict: str = "sound") -> bool:
    record = folder / kind.record_name
    if not record.exists():
        record = record.with_name(record.name + DAMAGED)
    examined = kind.examine(record, measure)
    if not (examined.faults or examined.strays):
        for name in *ZARR_ROOT, kind.record_name:  # what was damaged has been restored
            if (aside := folder / (name + DAMAGED)).exists() and not (folder / name).exists():
                aside.rename(folder / name)
        print(f"{folder}: {verdict}.{examined.size}")
        return True
    print(f"{folder}: DAMAGED.")
    for name in examined.strays:
        print(f"  {folder / name} is not in the manifest, and a glob would read it. Move it away.")
    for name, fault in examined.faults.items():
        print(f"  {os.path.normpath(folder / name)} {fault}")
    if examined.faults:
        print(f"  {_set_aside(kind, record, list(examined.faults))}")
    return False


def _set_aside(kind: type[Target], record: Path, names: list[str]) -> str:
    """Rename the record, and then the damaged files, to end in .damaged. Returns what to tell the user.

    Zarr would read a chunk that is set aside as NaN, so a store also loses the files by which it is opened.
    """
    folder, own = record.parent, kind.own_files(record.parent)
    if record.name not in own:
        return "Nothing shows that gridshard wrote it, so it is left alone. Move the folder away."
    try:
        for name in dict.fromkeys([record.name, *ZARR_ROOT, *names]):
            # An edited record must not move files that are not the target's.
            path = Path(os.path.normpath(folder.resolve() / name))
            is_in_store = path.parent.name == "store" and has_key(path.name) and path.exists()
            if (name in own or is_in_store) and not name.endswith(DAMAGED):
                set_aside(path)
    except OSError as error:
        return f"It cannot be marked for rebuilding ({error.strerror}). Do not train on it."
    return (
        f"The damaged files and {kind.record_name} were renamed to end in {DAMAGED}, and the next run "
        "rebuilds just what is missing.\n  Or restore them from a copy, and verify again."
    )


def _verify_cache(cache: Cache) -> None:
    """Delete the cache's damaged files. Nothing published needs them, so the exit status stays as it is.

    Spools and copies are left out. They are large, and each part of them is checked as it is read.
    """
    of_jobs = (cache.folder(job) / name for job in cache.all_jobs() for name in (JOB, SPEC, RESULT, RECEIPT))
    for path in *filter(Path.exists, of_jobs), *catalog_files(cache), *cache.output.cache.glob("grids/*"):
        if read_checked(path) is None:
            print(
                f"{path} fails its checksum. No dataset is affected, and a run that needs it makes it anew."
            )
            with suppress(OSError):
                path.unlink()
