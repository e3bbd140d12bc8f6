"""Where things lie under the output folder. The rules in workflow/rules spell out the same paths."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gridshard.ownership import keyed_files
from gridshard.pipeline.jobs import JobId

if TYPE_CHECKING:
    from gridshard.config.root import Config

RIDING_STAGES = "sample", "store"  # see riders.py
OUTDATED = ".gridshard-outdated"  # in a target's folder: a forced run has read its input anew


@dataclass(frozen=True)
class OutputPaths:
    output: Path

    @classmethod
    def of(cls, config: "Config") -> Self:
        return cls(Path(config.output))

    @property
    def report(self) -> Path:
        return self.output / "report.html"

    @property
    def probe(self) -> Path:
        return self.output / "probe.json"

    def dataset(self, name: str) -> Path:
        return self.output / "datasets" / name

    def moments(self, source: str) -> Path:
        return self.output / "sources" / source / "moments.json"

    def time_mean(self, source: str) -> Path:
        return self.output / "sources" / source / "time_mean.npy"

    def store(self, source: str) -> Path:
        return self.output / "sources" / source / "store"

    @property
    def work(self) -> Path:
        """All below it can be deleted between runs. Finished datasets need none of it."""
        return self.output / "work"

    @property
    def errors(self) -> Path:
        return self.work / "errors"

    @property
    def rider_notes(self) -> Path:
        """A folder per dataset. See riders.py."""
        return self.work / "riders"

    @property
    def figures(self) -> Path:
        return self.work / "gridshard-figures"

    @property
    def headers(self) -> Path:
        return self.work / "headers"

    @property
    def zarr_headers(self) -> Path:
        """Apart from the others, which need no new scan when a store is touched."""
        return self.headers / "zarr"

    @property
    def forced(self) -> Path:
        """The last run with --forceall, and the files that it has forgotten."""
        return self.work / "gridshard-forced.json"

    @property
    def holder(self) -> Path:
        """The process that has claimed the output folder."""
        return self.work / "gridshard-holder.json"

    @property
    def slurm_run(self) -> Path:
        """The name of a run's Slurm jobs, and its process."""
        return self.work / "gridshard-slurm.json"

    def spec(self, job: JobId) -> Path:
        return self.work / "specs" / f"{job}.spec"

    def result(self, job: JobId) -> Path:
        """The file that a job writes last."""
        return self.work / f"{job}.pickle"

    def spool(self, job: JobId) -> Path:
        return self.work / f"{job}.spool"

    def outputs(self, job: JobId) -> list[Path]:
        """Those that its rule declares."""
        return [self.result(job), self.spool(job)] if job.stage == "sample" else [self.result(job)]

    def staging(self, job: JobId) -> Path:
        """A job's own folder. A dataset's files wait there until all of them can be published."""
        return self.work / str(job)

    def left_for_riders(self) -> list[Path]:
        """What the statistics pass has written into other jobs' folders."""
        return [path for stage in RIDING_STAGES for path in keyed_files(self.work, f"{stage}/*/*")]

    def copy(self, name: str) -> Path:
        return self.work / "copies" / name

    def grid(self, fingerprint: str) -> Path:
        return self.work / "grids" / f"{fingerprint}.pickle"
