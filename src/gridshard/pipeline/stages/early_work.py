"""Files that the statistics pass has written for a later job. one_pass.py explains why it does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridshard import serial
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.stage import JobId


@dataclass(frozen=True)
class EarlyWork:
    file: Path
    table: np.ndarray  # what the file holds: its patches, or its planes
    note_file: Path  # in the later job's folder


def note_early_work(cache: Cache, job: JobId, file: Path, table: np.ndarray) -> None:
    serial.save(cache.folder(job) / f"{file.stem}.early", (cache.note(file), table))


def early_work(cache: Cache, job: JobId) -> list[EarlyWork]:
    """What is lost or damaged is left out, and the job then does that work itself."""
    notes = {path: serial.load_or_none(path) for path in sorted(cache.folder(job).glob("*.early"))}
    return [
        EarlyWork(file, note[1], path)
        for path, note in notes.items()
        if note and (file := cache.find(note[0]))
    ]
