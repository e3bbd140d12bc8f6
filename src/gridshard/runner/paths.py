"""Paths in the forms that Snakemake needs."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gridshard.digest import digest

_OWN_FOLDER = Path(".snakemake/gridshard")
_SNAKEMAKE_SYNTAX = re.compile(r"[{}<>]")  # wildcards and path variables, which cannot be escaped
_SAFE_IN_A_SHELL = re.compile(r"[\w./][\w./-]*")  # Snakemake hardly quotes the paths that it sends to a node
_CLOCK_SKEW_NS = 60 * 10**9


def output_prefix(output: str) -> str:
    """What the paths of the targets start with, such as `results/`."""
    folder = str(Path(output))
    if _SNAKEMAKE_SYNTAX.search(folder):
        return f"{_link_to(folder)}/"
    return "" if folder == "." else f"{folder}/"


def work_folder(output: str) -> str:
    """Where the rules of the jobs find `work`: through a link, if `output` has spaces or the like."""
    folder = str(Path(output))
    return str(Path(folder if _SAFE_IN_A_SHELL.fullmatch(folder) else _link_to(folder), "work"))


def link_output(output: str) -> None:
    """Make the link that `work_folder` uses, if it needs one."""
    folder = str(Path(output))
    if not _SAFE_IN_A_SHELL.fullmatch(folder) and not (link := _link_to(folder)).is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path(folder).absolute())


def declarable(paths: Iterable[str]) -> list[str]:
    """Leave out the inputs that Snakemake would fail on. A change to one is still seen, by the snapshot."""
    latest, found = time.time_ns() + _CLOCK_SKEW_NS, []
    for path in dict.fromkeys(str(Path(path)) for path in paths):
        with suppress(OSError):
            if os.stat(path).st_mtime_ns > latest:  # dated in the future, so newer than any output
                continue
        if path.isprintable() and not _SNAKEMAKE_SYNTAX.search(path):
            found.append(path)
    return found


def trigger() -> str:
    """The input that gridshard touches to make a rule run again.

    It is a folder, since Snakemake would go by the checksum of a file and not by its time.
    """
    (folder := _OWN_FOLDER / "outdated").mkdir(parents=True, exist_ok=True)
    return str(folder)


def touched_trigger(outputs: Iterable[Path]) -> str:
    """The trigger, made newer than these outputs."""
    os.utime(folder := trigger())
    now = os.stat(folder).st_mtime
    for output in outputs:
        if output.exists() and output.stat().st_mtime >= now:  # a fast clock has dated it in the future
            os.utime(output, (now - 1, now - 1))
    return folder


def _link_to(folder: str) -> Path:
    return _OWN_FOLDER / digest(os.path.abspath(folder))
