"""`gridshard clean`. It deletes only below `work`, and only files that are named as jobs name them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gridshard.commands.places import find_output
from gridshard.pipeline.locks import end_earlier_jobs, lock_output
from gridshard.pipeline.state import State, remove_partial_files
from gridshard.pipeline.work import KEY, Work
from gridshard.units import size_text


def clean(given: Path | None, dry_run: bool) -> int:
    work = find_output(given)
    lock = lock_output(work)
    try:
        freed = 0
        if not dry_run:
            end_earlier_jobs(work, print)
            freed += remove_partial_files(work)
        state = State(work) if work.catalog.exists() else None
        due = state.due() if state else []
        for path in list(_spare(work, state, due)):
            freed += path.lstat().st_size
            if not dry_run:
                path.unlink()
    finally:
        os.close(lock)
    kept = " What the unfinished build needs is kept." if due else ""
    print(f"{'Would free' if dry_run else 'Freed'} {size_text(freed)} in {work.root}.{kept}")
    return 0


def _spare(work: Work, state: State | None, due: list[str]) -> Iterator[Path]:
    """Sketches and the notes of finished jobs stay: they are small, and spare a later run its passes."""
    jobs = state.jobs if state else {}
    needed = {need for job in due for need in jobs[job]["needs"]} | set(due)
    # The results go first: one without its spool would pass for finished.
    for pattern in "sample/*.pickle", "sample/*.spool", "shard/*/*.tfrecords", "shard/*/index/*.npy":
        yield from (
            path for path in work.root.glob(pattern) if (job := _job(work, path)) and job not in needed
        )
    if not any(job.startswith(("moments/", "sample/", "store/")) for job in due):
        yield from (path for path in work.root.glob("copies/*.npy") if _job(work, path))
    for pattern in ("report/*.json", "report/*/*/*.svg") if state and not due else ():
        yield from (path for path in work.root.glob(pattern) if (job := _job(work, path)) and job not in jobs)


def _job(work: Work, path: Path) -> str | None:
    stage, name, *_ = path.relative_to(work.root).parts
    return f"{stage}/{key}" if re.fullmatch(KEY, key := name.partition(".")[0]) else None
