"""Specs, and the results that other jobs read, on disk.

A curvilinear grid can be tens of megabytes and is in every spec, so it is kept apart.
"""

import io
import pickle
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_checked, write_checked
from gridshard.pipeline.work import Work
from gridshard.sources.grid import Grid


def save(work: Work, path: Path, value: object, saved_grids: set[str] | None = None) -> None:
    saved = set() if saved_grids is None else saved_grids

    def by_name(grid: Grid) -> tuple[Any, ...]:
        if grid.fingerprint not in saved:
            write_checked(_grid(work, grid.fingerprint), pickle.dumps(grid))
            saved.add(grid.fingerprint)
        return Grid, (grid.fingerprint,)  # `load` puts its own function in the place of Grid

    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.dispatch_table = {Grid: by_name}
    pickler.dump(value)
    write_checked(path, buffer.getvalue())


def load(work: Work, path: Path) -> Any:
    """What is damaged is deleted, so that the next run makes it again."""

    def checked(part: Path) -> bytes:
        if (content := read_checked(part)) is None:
            path.unlink(missing_ok=True)
            raise GridshardError(f"{part} is damaged or missing. Run again, and it is made anew.")
        return content

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (found := super().find_class(module, name)) is not Grid:
                return found
            return lambda fingerprint: pickle.loads(checked(_grid(work, fingerprint)))

    return Unpickler(io.BytesIO(checked(path))).load()


def _grid(work: Work, fingerprint: str) -> Path:
    return work.root / "grids" / f"{fingerprint}.pickle"
