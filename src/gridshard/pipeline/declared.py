"""The paths and commands that the rules declare, in the forms that Snakemake needs."""

import os
import re
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path

from gridshard.digest import digest
from gridshard.pipeline import launcher
from gridshard.pipeline.jobs import Job
from gridshard.pipeline.scripts import script_path
from gridshard.pipeline.snapshots import is_glob
from gridshard.pipeline.targets import Target, published_with
from gridshard.remote.urls import is_url

_OWN_FOLDER = Path(".snakemake/gridshard")
_SNAKEMAKE_SYNTAX = re.compile(r"[{}<>]")  # wildcards and path variables, which cannot be escaped
_SAFE_IN_A_SHELL = re.compile(r"[\w./][\w./-]*")  # Snakemake hardly quotes the paths that it sends to a node
_CLOCK_SKEW_NS = 60 * 10**9


def script_command(name: str, python: str) -> list[str]:
    return [python, "-P", "-S", launcher.__file__, str(script_path(name))]


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that matches these names and no others."""
    return f"(?:{'|'.join(map(re.escape, names)) or '(?!)'})"


def output_prefix(output: str) -> str:
    """What the paths of the targets start with, such as `results/`."""
    folder = str(Path(output))
    if _SNAKEMAKE_SYNTAX.search(folder):
        return f"{_link_to(folder)}/"
    return "" if folder == "." else f"{folder}/"


def work_folder(output: str) -> str:
    """Where the rules of the jobs find `work`: through a link, if the output folder has an odd name."""
    folder = str(Path(output))
    return str(Path(folder if _SAFE_IN_A_SHELL.fullmatch(folder) else _link_to(folder), "work"))


def link_output(output: str, create: bool) -> None:
    """Makes the link that an oddly named output folder needs. With `create`, it makes that folder too."""
    folder = str(Path(output))
    if not _SAFE_IN_A_SHELL.fullmatch(folder):
        link, target = _link_to(folder), Path(folder).absolute()
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(target)
        if create:
            target.mkdir(parents=True, exist_ok=True)


def source_files(target: Target, is_made_by_a_rule: Callable[[str], bool]) -> list[str]:
    """Each listed file, and what each glob or folder holds now. A folder that a rule makes counts as one."""
    paths = []
    for pattern in (each for each in target.patterns if not is_url(each)):  # the snapshot covers those
        stands_for_files = is_glob(pattern) or (os.path.isdir(pattern) and not is_made_by_a_rule(pattern))
        paths += [each.path for each in target.inputs.stamps(pattern)] if stands_for_files else [pattern]
    return _declarable(paths)


def job_files(job: Job, folders: Container[Path]) -> list[str]:
    """Those that are still there. A file in one of `folders` is declared as that folder."""
    paths = (Path(path) for path in job.files if os.path.exists(path))
    return _declarable(str(path.parent if path.parent in folders else path) for path in paths)


def given_files(target: Target, prefix: str, is_made_by_a_rule: Callable[[str], bool]) -> list[str]:
    """The files of given constants. A dataset's normalization.json is there once its manifest is."""
    paths = []
    for path in target.given_files:
        published = os.path.abspath(published_with(path))
        in_output = os.path.relpath(published, target.paths.output)
        if published != os.path.abspath(target.path):
            spellings = f"{prefix}{in_output}", published_with(path), published, os.path.relpath(published)
            paths.append(next(filter(is_made_by_a_rule, spellings), path))
    return _declarable(paths)


def outdated_mark() -> str:
    """A folder, since Snakemake would go by the checksum of a file and not by its time."""
    (mark := _OWN_FOLDER / "outdated").mkdir(parents=True, exist_ok=True)
    return str(mark)


def mark_outdated() -> str:
    os.utime(mark := outdated_mark())
    return mark


def date_before_now(outputs: Iterable[Path]) -> None:
    """An output that a fast clock has dated in the future would be newer than the mark."""
    earlier = os.stat(mark_outdated()).st_mtime - 1
    for path in outputs:
        if path.exists() and path.stat().st_mtime > earlier + 1:
            os.utime(path, (earlier, earlier))


def _link_to(folder: str) -> Path:
    return _OWN_FOLDER / digest(os.path.abspath(folder))


def _declarable(paths: Iterable[str]) -> list[str]:
    """Leaves out the files that Snakemake would fail on. A target's snapshot covers them all the same."""
    latest, found = time.time_ns() + _CLOCK_SKEW_NS, []
    for path in dict.fromkeys(str(Path(each)) for each in paths):
        with suppress(OSError):
            if os.stat(path).st_mtime_ns > latest:  # it refuses an output that is older than an input
                continue
        if path.isprintable() and not _SNAKEMAKE_SYNTAX.search(path):
            found.append(path)
    return found
