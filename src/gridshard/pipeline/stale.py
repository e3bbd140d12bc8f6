"""Removing what a newly published dataset makes out of date."""

import re
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_json
from gridshard.pipeline.work import KEY, Work
from gridshard.records.manifest import DAMAGED, MANIFEST, file_entries, read_manifest

_OURS = re.compile(r".+\.\d{5}-of-\d{5}\.tfrecords|(index|grids)/.+\.npy|(manifest|normalization)\.json")


def remove_stale_statistics(work: Work) -> None:
    """Those that nothing will write anew, and that would pass for those of today's input."""
    for source, fitted_on in read_json(work.catalog)["unfitted"].items():
        try:
            stale = read_json(work.moments(source)).get("fitted_on") != fitted_on
        except (OSError, ValueError):
            continue
        for path in (work.moments(source), work.time_mean(source)) if stale else ():
            path.unlink(missing_ok=True)


def remove_stale_files(folder: Path, current: set[str]) -> None:
    """Only files named as ours are: whatever else a user keeps there stays."""
    for path in [*folder.glob("*"), *folder.glob("*/*")]:
        name = path.relative_to(folder).as_posix()
        if name not in current and _OURS.fullmatch(name.removesuffix(DAMAGED)):
            path.unlink()


def remove_unused_blocks(work: Work) -> None:
    """Those of the memmap store that no dataset reads, even one set aside, and no job of this run writes."""
    used = {job.partition("/")[2] for job in read_json(work.catalog)["jobs"]}
    for path in work.output.glob(f"datasets/*/{MANIFEST}*"):
        try:
            used |= {
                _block_key(Path(each["file"]))
                for each in file_entries(read_manifest(path.parent, path.name).get("stores"))
            }
        except GridshardError:
            return  # it is not known what that one reads
    for path in work.output.glob("sources/*/store/*"):
        mended = path.suffix == DAMAGED and path.with_suffix("").exists()
        if (mended or _block_key(path) not in used) and re.fullmatch(KEY, _block_key(path)):
            path.unlink(missing_ok=True)


def _block_key(path: Path) -> str:
    return path.name.partition(".")[0]
