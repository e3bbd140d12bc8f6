"""Which of a catalog's jobs are done. Only files under the output folder decide that."""

from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import PARTIAL, read_json, write_json
from gridshard.pipeline.cores import cluster_threads, local_threads
from gridshard.pipeline.products import products_hold
from gridshard.pipeline.work import Work
from gridshard.records.manifest import MANIFEST, NewerFormat, read_manifest, set_aside, unsound_files


class State:
    def __init__(self, work: Work) -> None:
        self._work = work
        self.catalog = read_json(work.catalog)
        self.jobs: dict[str, dict[str, Any]] = self.catalog["jobs"]
        self._threads: dict[int, dict[str, int]] = {}  # by the number of cores

    def targets(self) -> list[str]:
        """Each dataset's last job, the report, and the statistics unless only their work is gone."""
        merges = [
            each["job"]
            for name, each in self.catalog["statistics"].items()
            if self._is_done(each["job"]) or not self._statistics_hold(name, each)
        ]
        lasts = [each["job"] for each in self.catalog["datasets"].values()]
        return [*merges, *lasts, *filter(None, [self.catalog["report"]])]

    def due(self) -> list[str]:
        """The jobs that a run would do, each after those that it needs."""
        found: dict[str, bool] = {}

        def visit(job: str) -> None:
            if job not in found:
                done = self._is_done(job)
                for need in () if done else self.jobs[job]["needs"]:
                    visit(need)
                found[job] = done

        for target in self.targets():
            visit(target)
        return [job for job, done in found.items() if not done]

    def needs(self, job: str, everything: bool = False) -> list[str]:
        """A finished job does not ask again for what has been cleaned away."""
        needs = self.jobs[job]["needs"]
        return (
            needs if everything or not self._is_done(job) else [each for each in needs if self._is_done(each)]
        )

    def threads(self, job: str, cores: int | None) -> int:
        """`cores` is None on a cluster."""
        if cores is None:
            return cluster_threads(self.jobs[job])
        if cores not in self._threads:
            due = {each: self.jobs[each] for each in self.due()}
            # The finished jobs too, since a forced run does them again.
            self._threads[cores] = local_threads(self.jobs, cores) | local_threads(due, cores)
        return self._threads[cores].get(job, 1)

    def _is_done(self, job: str) -> bool:
        return self._work.result(job).exists()

    def reconcile(self) -> None:
        """Remove the result of each needed job whose files are gone or replaced, so that it runs again."""
        work = self._work
        for name, each in self.catalog["statistics"].items():
            if not self._statistics_hold(name, each):
                work.result(each["job"]).unlink(missing_ok=True)
        for name, each in self.catalog["datasets"].items():
            if not self._dataset_holds(name, each["job"]):
                work.result(each["job"]).unlink(missing_ok=True)
            elif not self._is_done(each["job"]):
                write_json(work.result(each["job"]), {})
        pending, seen = self.targets(), set()
        while pending:
            job = pending.pop()
            if job not in seen:
                seen.add(job)
                if not self._is_intact(job):
                    work.result(job).unlink(missing_ok=True)
                    pending += self.jobs[job]["needs"]

    def _statistics_hold(self, source: str, wanted: dict[str, Any]) -> bool:
        try:
            found = read_json(self._work.moments(source))
            has_map = found["time_mean"] and self._work.time_mean(source).exists()
            return found["fitted_on"] == wanted["fitted_on"] and (has_map or not wanted["time_mean"])
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def _dataset_holds(self, name: str, job: str) -> bool:
        folder = self._work.dataset(name)
        try:
            manifest = read_manifest(folder)
        except NewerFormat:
            raise
        except GridshardError:
            return False
        if unsound_files(folder, manifest):
            set_aside(folder / MANIFEST)
            return False
        return manifest.get("build") == job.partition("/")[2]

    def _is_intact(self, job: str) -> bool:
        stage, _, key = job.partition("/")
        work = self._work
        # A node that crashes leaves its result empty.
        if not self._is_done(job) or not work.result(job).stat().st_size:
            return False
        if stage == "sample":
            return work.spool(job).exists()
        if stage == "report":
            return work.staging(job).exists() and work.report.exists() and key.encode() in _head(work.report)
        return stage not in ("store", "shard") or products_hold(work, work.result(job))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(200)


def remove_partial_files(work: Work) -> int:
    """Those that killed jobs left behind. Returns their size."""
    size, name = 0, f".*{PARTIAL}"
    folders = work.root, work.output / "sources", work.output / "datasets"
    for path in [*work.output.glob(name), *(path for folder in folders for path in folder.rglob(name))]:
        size += path.lstat().st_size
        path.unlink()
    return size
