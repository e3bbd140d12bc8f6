"""Where things lie under the output folder. A job is named `stage/key`."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridshard.files import write_bytes
from gridshard.sources.grid import Grid

_SUFFIXES = {"moments": ".pickle", "merge": ".pickle", "sample": ".npz"}


@dataclass(frozen=True)
class Work:
    output: Path

    @property
    def root(self) -> Path:
        """All below it can be deleted between runs. Finished datasets need none of it."""
        return self.output / "work"

    @property
    def catalog(self) -> Path:
        return self.root / "catalog.json"

    @property
    def config(self) -> Path:
        """The config as it was when the run began."""
        return self.root / "config.pickle"

    @property
    def refusals(self) -> Path:
        return self.root / "refusals"

    def dataset(self, name: str) -> Path:
        return self.output / "datasets" / name

    def source(self, name: str) -> Path:
        return self.output / "sources" / name

    def spec(self, job: str) -> Path:
        return self.root / "specs" / f"{job}.pickle"

    def result(self, job: str) -> Path:
        """The file that a job writes last."""
        return self.root / f"{job}{_SUFFIXES.get(job.partition('/')[0], '.json')}"

    def spool(self, job: str) -> Path:
        return self.root / f"{job}.spool"

    def staging(self, job: str) -> Path:
        """Where a job's shards wait until the whole dataset can be published."""
        return self.root / job

    def copy(self, name: str) -> Path:
        return self.root / "copies" / name

    def store(self, source: str) -> Path:
        return self.source(source) / "store"

    def save(self, path: Path, value: object, saved_grids: set[str] | None = None) -> None:
        """A curvilinear grid can be tens of megabytes and is in every spec, so grids are saved apart."""
        saved, folder = set() if saved_grids is None else saved_grids, self.root / "grids"

        def by_name(grid: Grid) -> tuple[Any, ...]:
            if grid.fingerprint not in saved:
                write_bytes(folder / f"{grid.fingerprint}.pickle", pickle.dumps(grid))
                saved.add(grid.fingerprint)
            return Grid, (grid.fingerprint,)  # `load` puts its own function in the place of Grid

        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.dispatch_table = {Grid: by_name}
        pickler.dump(value)
        write_bytes(path, buffer.getvalue())

    def load(self, path: Path) -> Any:
        folder = self.root / "grids"

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if (found := super().find_class(module, name)) is not Grid:
                    return found
                return lambda fingerprint: pickle.loads((folder / f"{fingerprint}.pickle").read_bytes())

        with path.open("rb") as file:
            return Unpickler(file).load()
