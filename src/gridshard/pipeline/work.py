"""Where things lie under the output folder. A job is named `stage/key`."""

from dataclasses import dataclass
from pathlib import Path

LINKS = "gridshard-links"  # a folder of links to output folders
KEY = "[0-9a-f]{20}"  # the pattern of a job's key
_PICKLED = ("moments", "merge", "normalize", "sample")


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

    @property
    def slurm_name(self) -> Path:
        return self.root / "slurm-name"

    @property
    def probed(self) -> Path:
        """What this run's probe has to say."""
        return self.root / "probed.txt"

    @property
    def report(self) -> Path:
        return self.output / "report.html"

    def dataset(self, name: str) -> Path:
        return self.output / "datasets" / name

    def source(self, name: str) -> Path:
        return self.output / "sources" / name

    def moments(self, source: str) -> Path:
        return self.source(source) / "moments.json"

    def time_mean(self, source: str) -> Path:
        return self.source(source) / "time_mean.npy"

    def spec(self, job: str) -> Path:
        return self.root / "specs" / f"{job}.pickle"

    def result(self, job: str) -> Path:
        """The file that a job writes last."""
        return self.root / f"{job}.{'pickle' if job.partition('/')[0] in _PICKLED else 'json'}"

    def spool(self, job: str) -> Path:
        return self.root / f"{job}.spool"

    def staging(self, job: str) -> Path:
        """A job's own folder. Shards wait there until the whole dataset can be published."""
        return self.root / job

    def copy(self, name: str) -> Path:
        return self.root / "copies" / name

    def store(self, source: str) -> Path:
        return self.source(source) / "store"
