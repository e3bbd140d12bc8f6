"""Jobs' specs and results on disk, each with a checksum. What is damaged is deleted, and so made again.

A spec file is a line of JSON with the Job, for the scheduler, and then the pickled spec, for the script.
"""

import io
import json
import pickle
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_checked, read_checked_json, write_checked
from gridshard.grids.grid import Grid
from gridshard.ownership import keyed_files
from gridshard.pipeline.jobs import Cost, Job, JobId
from gridshard.pipeline.paths import RIDING_STAGES, OutputPaths


def save_result(path: Path, value: object) -> None:
    write_checked(path, pickle.dumps(value))


def load_result(path: Path) -> Any:
    return pickle.loads(_checked(path))


def pickle_spec(spec: object, grids: dict[str, Grid]) -> bytes:
    """Leaves out the grids and adds them to `grids`: one can be tens of megabytes, and is in every spec."""

    def by_name(grid: Grid) -> tuple[Any, ...]:
        grids[grid.fingerprint] = grid
        return Grid, (grid.fingerprint,)  # `load_spec` puts its own function in the place of Grid

    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.dispatch_table = {Grid: by_name}
    pickler.dump(spec)
    return buffer.getvalue()


def save_spec(paths: OutputPaths, job: Job, pickled: bytes) -> None:
    content = json.dumps(asdict(job)).encode() + b"\n" + pickled
    if read_checked(paths.spec(job.id)) != content:  # another target may share the job, and be running it
        write_checked(paths.spec(job.id), content)


def read_job(spec_file: Path) -> Job | None:
    """None if the file is missing or damaged. Unlike the other functions here, it deletes nothing."""
    content = read_checked(spec_file)
    return _parse_job(content.partition(b"\n")[0]) if content else None


def load_spec(spec_file: Path) -> tuple[OutputPaths, Job, Any]:
    """All that a script needs: the output folder that the file lies in, the job, and its spec."""
    paths = OutputPaths(spec_file.parents[3])
    header, _, pickled = _checked(spec_file).partition(b"\n")

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return (lambda fingerprint: load_result(paths.grid(fingerprint))) if found is Grid else found

    return paths, _parse_job(header), Unpickler(io.BytesIO(pickled)).load()


def damaged_intermediates(paths: OutputPaths) -> Iterator[Path]:
    """Spools and copies are left out. They are large, and each part of them is checked as it is read."""
    for pattern in "*/*.pickle", *(f"{stage}/*/*.pickle" for stage in RIDING_STAGES), "specs/*/*.spec":
        yield from (path for path in keyed_files(paths.work, pattern) if read_checked(path) is None)
    catalogs = keyed_files(paths.work, "catalog/*/*/*.json")
    yield from (path for path in catalogs if read_checked_json(path) is None)


def _parse_job(header: bytes) -> Job:
    keys = json.loads(header)
    upstream, files = tuple(JobId(*each) for each in keys["upstream"]), tuple(keys["files"])
    origins, marks = tuple(keys.get("origins", ())), tuple(map(tuple, keys.get("zarr_marks", ())))
    job_id, cost = JobId(*keys["id"]), Cost(**keys["cost"])
    return Job(job_id, keys["label"], upstream, files, cost, keys["share"], origins, marks)


def _checked(path: Path) -> bytes:
    if (content := read_checked(path)) is None:
        path.unlink(missing_ok=True)
        raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")
    return content
