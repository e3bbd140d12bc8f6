"""The paths and commands that the rules declare, in the forms that Snakemake needs."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gridshard.digest import digest
from gridshard.pipeline import launcher
from gridshard.pipeline.scripts import script_path
from gridshard.pipeline.snapshots import is_glob
from gridshard.pipeline.targets import Target

_OWN_FOLDER = Path(".snakemake/gridshard")
_SNAKEMAKE_SYNTAX = re.compile(r"[{}<>]")  # wildcards and path variables, which cannot be escaped
_SAFE_IN_A_SHELL = re.compile(r"[\w./][\w./-]*")  # Snakemake hardly quotes the paths that it sends to a node
_CLOCK_SKEW_NS = 60 * 10**9


def script_command(name: str, python: str) -> list[str]:
    return [python, "-P", launcher.__file__, str(script_path(name))]


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that matches these names and no others."""
    return f"(?:{'|'.join(map(re.escape, names)) or '(?!)'})"


def output_prefix(output: str) -> str:
    """What the paths of the targets start with, such as `results/`."""
    folder = os.path.normpath(output)
    if _SNAKEMAKE_SYNTAX.search(folder):
        return f"{_link_to(folder)}/"
    return "" if folder == "." else f"{folder}/"


def work_folder(output: str) -> str:
    """Where the rules of the jobs find `work`: through a link, if the output folder has an odd name."""
    folder = os.path.normpath(output)
    return str(Path(folder if _SAFE_IN_A_SHELL.fullmatch(folder) else _link_to(folder), "work"))


def link_output(output: str, create: bool) -> None:
    """Makes the link that an oddly named output folder needs. With `create`, it makes that folder too."""
    folder = os.path.normpath(output)
    if not _SAFE_IN_A_SHELL.fullmatch(folder):
        link, target = _link_to(folder), Path(folder).absolute()
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(target)
        if create:
            target.mkdir(parents=True, exist_ok=True)


def source_files(target: Target) -> list[str]:
    """Each listed file or folder, which a user's rule may make, and what each glob matches now."""
    paths = (
        path
        for pattern in target.patterns
        for path in ([each.path for each in target.inputs.stamps(pattern)] if is_glob(pattern) else [pattern])
    )
    return _declarable(paths)


def given_files(target: Target, prefix: str) -> list[str]:
    """The files of given constants. Those of another dataset of the config are there once its manifest is."""
    datasets = {
        os.path.abspath(target.paths.dataset(name) / "normalization.json"): name
        for name in target.config.datasets
    }
    others = [path for path in target.given_files if os.path.abspath(path) not in datasets]
    names = {datasets.get(os.path.abspath(path)) for path in target.given_files} - {None, target.name}
    return [*_declarable(others), *sorted(f"{prefix}datasets/{name}/manifest.json" for name in names)]


def outdated_mark() -> str:
    """A folder, since Snakemake would go by the checksum of a file and not by its time."""
    (mark := _OWN_FOLDER / "outdated").mkdir(parents=True, exist_ok=True)
    return str(mark)


def mark_outdated() -> str:
    os.utime(mark := outdated_mark())
    return mark


def _link_to(folder: str) -> Path:
    return _OWN_FOLDER / digest(os.path.abspath(folder))


def _declarable(paths: Iterable[str]) -> list[str]:
    """Leaves out the files that Snakemake would fail on. A target's snapshot covers them all the same."""
    latest, found = time.time_ns() + _CLOCK_SKEW_NS, []
    for path in dict.fromkeys(map(os.path.normpath, paths)):
        with suppress(OSError):
            if os.stat(path).st_mtime_ns > latest:  # it refuses an output that is older than an input
                continue
        if path.isprintable() and not _SNAKEMAKE_SYNTAX.search(path):
            found.append(path)
    return found
