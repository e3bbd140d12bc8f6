"""Scanning a target's input, after forgetting whatever was read from it earlier and may be wrong now.

A job checks each plain file as it reads it. To check a Zarr store is to look at every chunk, so that is done
once, by the target's last job. Until then, results may come from a store that was rewritten, and a restored
copy would give them their old keys again. So the store's change mark is saved, which no copy can restore,
and its results are used only while that stays the same.
"""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gridshard.digest import digest
from gridshard.errors import GridshardError, about, listing
from gridshard.files import read_checked_json, write_checked_json
from gridshard.pipeline.forget import forget_headers, forget_results, outdate_targets
from gridshard.pipeline.jobs import Job
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.targets import Target
from gridshard.sources.files.header import Header
from gridshard.sources.files.scan import scan_source
from gridshard.sources.stamp import change_mark, for_each, is_zarr, matching_files


class InputScan:
    def __init__(self, target: Target) -> None:
        """Make it before anything else looks at the input."""
        self._sources = {
            name: each for name in target.needed_sources if (each := target.config.sources[name]).files
        }
        self._paths = target.paths
        self._files = {
            name: [path for own in for_each(matching_files, source.files).values() for path in own]
            for name, source in self._sources.items()
        }
        self._marks = for_each(change_mark, (path for files in self._files.values() for path in files))
        self._given_marks = {path: change_mark(path) for path in target.given_files}
        self.zarr_marks = {path: mark for path, mark in self._marks.items() if is_zarr(path)}

    def headers(self, forced_run: str | None, threads: int) -> dict[str, list[Header]]:
        """Per source. `forced_run` names the run, if that is to trust nothing from earlier ones."""
        paths = self._paths
        with _one_at_a_time(paths):
            forced = read_checked_json(paths.forced) or {}
            if forced_run and forced.get("run") != forced_run:
                forget_headers(paths.headers, paths.zarr_headers)
                write_checked_json(paths.forced, forced := {"run": forced_run, "files": []})
            self._forget_touched_stores()
            headers = {name: self._scan(name, threads) for name in self._sources}
            if forced_run:
                variables = (each for own in headers.values() for header in own for each in header.variables)
                parts = (part.path for each in variables for part in each.stored.parts)
                # What another target of this run has forgotten is being read anew at this moment.
                if files := {*map(os.path.realpath, {*self._marks, *parts})} - {*forced["files"]}:
                    outdate_targets(paths, files)
                    forget_results(paths, files)
                    write_checked_json(paths.forced, {"run": forced_run, "files": [*forced["files"], *files]})
        return headers

    def check_given_files(self) -> None:
        """Call it once their constants have been read."""
        if changed := _changed(self._given_marks):
            raise _changed_while_read(changed)

    def _forget_touched_stores(self) -> None:
        saved = {path: read_checked_json(_mark_file(self._paths, path)) or {} for path in self.zarr_marks}
        if touched := [path for path, mark in self.zarr_marks.items() if saved[path].get("mark") != mark]:
            forget_headers(self._paths.zarr_headers)
            forget_results(self._paths, touched)
        for path in touched:
            write_checked_json(_mark_file(self._paths, path), {"mark": self.zarr_marks[path]})

    def _scan(self, name: str, threads: int) -> list[Header]:
        plain = {path: self._marks[path] for path in self._files[name] if path not in self.zarr_marks}
        has_zarr = any(path in self.zarr_marks for path in self._files[name])
        cache = self._paths.zarr_headers if has_zarr else self._paths.headers
        with about(f"source '{name}'"):
            try:
                return scan_source(self._sources[name], cache, threads)
            finally:
                if changed := _changed(plain):
                    forget_headers(cache)
                    raise _changed_while_read(changed)


def check_zarr_stores(paths: OutputPaths, last_job: Job) -> None:
    if changed := _changed(dict(last_job.zarr_marks)):
        for path in changed:  # another target may have saved the new mark, while these jobs were running
            _mark_file(paths, path).unlink(missing_ok=True)
        raise _changed_while_read(changed)


def _changed_while_read(files: list[str]) -> GridshardError:
    return GridshardError(f"{listing(files, 3)} changed while it was being read. Run again.")


def _changed(marks: Mapping[str, int]) -> list[str]:
    return [path for path, mark in for_each(change_mark, marks).items() if marks[path] != mark]


def _mark_file(paths: OutputPaths, store: str) -> Path:
    return paths.work / "marks" / f"{digest(os.path.realpath(store))}.json"


@contextmanager
def _one_at_a_time(paths: OutputPaths) -> Iterator[None]:
    """The catalogs of a run all run on one machine."""
    paths.work.mkdir(parents=True, exist_ok=True)
    with (paths.work / "gridshard-scan.lock").open("a") as lock:
        with suppress(OSError):  # a file system may have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
