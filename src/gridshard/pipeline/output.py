"""Where things lie in the output folder."""

from dataclasses import dataclass
from pathlib import Path

CACHE_FOLDER = "gridshard-cache"  # in `work`


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    def dataset(self, name: str) -> Path:
        return self.path / "datasets" / name

    def store(self, source: str) -> Path:
        """The blocks of a source's memmap store, which its datasets share."""
        return self.path / "sources" / source / "store"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def probe(self) -> Path:
        return self.path / "probe.json"

    @property
    def work(self) -> Path:
        """Everything in it may be deleted between runs. Nothing that is published needs it."""
        return self.path / "work"

    @property
    def cache(self) -> Path:
        return self.work / CACHE_FOLDER

    @property
    def logs(self) -> Path:
        return self.work / "logs"

    @property
    def last_run(self) -> Path:
        """A file that names the datasets of the config that was run last."""
        return self.work / "gridshard-last-run.json"
