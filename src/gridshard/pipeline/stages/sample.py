"""`sample`: finding which of a block's samples are kept, and spooling them for `shard` to put in order.

It has three forms. A TFRecord dataset spools records or patches, as plan/spooling.py decides. A memmap
dataset spools nothing, since its samples are cut from the store as they are loaded.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.grids.grid import Grid
from gridshard.pipeline.cache import Cache, RunningJob
from gridshard.pipeline.stage import Cost, JobId, Stage
from gridshard.pipeline.stages.costs import QUEUE_BYTES, decoded_bytes, fetched_bytes, reader_memory
from gridshard.pipeline.stages.one_pass import early_work
from gridshard.records.spool import write_spool
from gridshard.sampling.coverage import coverage
from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.encoder import Encoding, record_encoder
from gridshard.sampling.patch_writer import MISSING_BITS, PatchWriter
from gridshard.sampling.plan import Block, make_plan
from gridshard.sampling.recipe import Feature, Recipe
from gridshard.sampling.sampler import Sampler

SPOOL = "samples.spool"  # in the job's folder
# Where one patch of a sample lies. `spool` counts the files of `Sampled.spools`.
PATCH_ENTRY = np.dtype([("spool", "<u4"), ("offset", "<u8"), ("check", "<u4")])
_BYTES_PER_PLANNED_PATCH = 300  # its lines in a plan and its tables
_BYTES_PER_SPOOLED_PATCH = 500  # the same, and its offset and checksum


@dataclass(frozen=True)
class RecordFormat:
    """How patches become records."""

    recipe: Recipe
    grid: Grid  # of the first field
    features: dict[str, Feature]
    deflate: bool
    normalize: JobId

    def encoding(self, cache: Cache) -> Encoding:
        normalization = cache.result(self.normalize).normalization
        return Encoding(record_encoder(self.recipe, self.grid, self.features, normalization), self.deflate)


@dataclass(frozen=True)
class Sampled:
    """The samples that a block keeps."""

    keys: np.ndarray  # random numbers, which decide the shuffled order
    rows: np.ndarray  # of the spool's table if it holds records, and otherwise of the plan
    coverage: np.ndarray
    dropped: dict[str, int]  # by the reason
    patches: np.ndarray | None = None  # (row, patch) of PATCH_ENTRY, if the spools hold patches
    spools: tuple[str, ...] = (SPOOL,)  # their names in the job's folder


@dataclass(frozen=True)
class Sample(Stage):
    rule, version = "sample", 5

    block: Block
    draws: int = dataclasses.field(compare=False)  # samples per anchor and member

    def opened_paths(self) -> set[str]:
        return {path for series in self.block.series.values() for path in series.opened_paths()}

    @property
    def _samples(self) -> int:
        return int(self.block.members.sum()) * self.draws

    def _cost_of_cutting(self, record_bytes: int) -> Cost:
        block, fields, samples = self.block, self.block.recipe.fields, self._samples
        patches = sum(field.slots * field.nbytes for field in fields)
        frames, span = 0, 1
        for name, series in block.series.items():
            slot_steps = np.hstack([block.slot_steps[field.name] for field in fields if field.source == name])
            steps = min(len(series), int(np.ptp(slot_steps, axis=1).max()) + block.recipe.max_lag + 1)
            frames, span = frames + steps * series.step_bytes, max(span, steps)
        # A sample that waits for its later steps holds its patches or the frames, whichever is less.
        waiting = min(frames, 2 * patches * min(samples, span * samples // len(block.index)))
        readers = sum(map(reader_memory, block.series.values()))
        plan = _BYTES_PER_PLANNED_PATCH * samples * sum(field.slots for field in fields)
        reads, fetches = (sum(map(size, block.series.values())) for size in (decoded_bytes, fetched_bytes))
        memory, per_thread = waiting + readers + QUEUE_BYTES + plan, readers + 4 * max(patches, record_bytes)
        return Cost(reads, samples * record_bytes, samples, memory, per_thread, fetches=fetches)

    def _sampled(
        self, plan: np.ndarray, rows: np.ndarray, kept: np.ndarray, dropped: Mapping[str, int]
    ) -> Sampled:
        field = self.block.recipe.fields[0]
        covered = coverage(plan[kept], self.block.series[field.source].grid.shape, field.size)
        return Sampled(plan["key"][kept], rows[kept], covered, dict(dropped))


@dataclass(frozen=True)
class SpoolRecords(Sample):
    records: RecordFormat
    record_bytes: int = dataclasses.field(compare=False)

    def upstream(self) -> Iterable[JobId]:
        return [self.records.normalize]

    def cost(self) -> Cost:
        return self._cost_of_cutting(self.record_bytes)

    def run(self, job: RunningJob) -> Sampled:
        sampler = Sampler(self.block, plan := make_plan(self.block), self.records.encoding(job.cache))
        entries = write_spool(job.folder / SPOOL, sampler.run(job.threads), len(plan))
        job.keep(job.folder / SPOOL)
        return self._sampled(plan, entries, sampler.kept, sampler.dropped)


@dataclass(frozen=True)
class SelectSamples(Sample):
    stored: tuple[JobId, ...]  # the `store` jobs of its steps, which have counted the missing values

    def upstream(self) -> Iterable[JobId]:
        return self.stored

    def cost(self) -> Cost:
        """Unless samples are chosen by their values, it reads only to name a value that is missing."""
        cost, recipe = self._cost_of_cutting(0), self.block.recipe
        if recipe.selects_by_value or any(field.channels_where("skip") for field in recipe.fields):
            return cost
        return replace(cost, reads=0, fetches=0)

    def run(self, job: RunningJob) -> Sampled:
        plan = make_plan(self.block)
        sampler, must_read = Sampler(self.block, plan, None), self._may_drop_samples(job.cache)
        write_spool(job.folder / SPOOL, sampler.run(job.threads) if must_read else [], len(plan) * must_read)
        job.keep(job.folder / SPOOL)  # it is empty, but `clean` frees only the results of jobs with a spool
        return self._sampled(
            plan, plan, sampler.kept if must_read else np.ones(len(plan), bool), sampler.dropped
        )

    def _may_drop_samples(self, cache: Cache) -> bool:
        if self.block.recipe.selects_by_value:
            return True
        fills_all = all(field.missing == "fill" and not field.stricter for field in self.block.recipe.fields)
        return not fills_all and any(cache.result(block).missing for block in self.stored)


@dataclass(frozen=True)
class SpoolPatches(Sample):
    """Patches stay in physical units, and `shard` normalizes them."""

    patches_per_sample: int = dataclasses.field(compare=False)
    bytes_per_sample: int = dataclasses.field(compare=False)
    steps_cut_early: dict[str, int] = dataclasses.field(compare=False)  # per source: by the statistics pass

    def cost(self) -> Cost:
        all_series, samples = self.block.series, self._samples
        reads, fetches = (
            sum(size(series, self.steps_cut_early.get(name, 0)) for name, series in all_series.items())
            for size in (decoded_bytes, fetched_bytes)
        )
        reader = max(map(reader_memory, all_series.values()))
        memory = reader + _BYTES_PER_SPOOLED_PATCH * samples * self.patches_per_sample
        return Cost(
            reads, samples * self.bytes_per_sample, samples, memory, reader if reads else 0, fetches=fetches
        )

    def run(self, job: RunningJob) -> Sampled:
        plan = make_plan(self.block)
        spools, entries, has_missing = self._spool(job, plan)
        kept = ~(has_missing & MISSING_BITS["skip"]).any(1)
        if (refused := kept & (has_missing & MISSING_BITS["error"]).any(1)).any():
            # Cutting the first such sample again raises the error that names the file.
            list(Sampler(self.block, plan[refused][:1], None).run(1))
            raise GridshardError(
                "the input has changed since its patches were cut. Run again with --forceall."
            )
        for name in spools:
            job.keep(job.folder / name)
        sampled = self._sampled(plan, plan, kept, +Counter(missing=int(np.count_nonzero(~kept))))
        return replace(sampled, patches=entries[kept], spools=tuple(spools))

    def _spool(self, job: RunningJob, plan: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Take the patches that the statistics pass has cut, and cut the rest.

        Returns the spools' names and, as (sample, patch), each patch's PATCH_ENTRY and its MISSING_BITS.
        """
        cuts = list_cuts(self.block, plan).ravel()
        entries, has_missing = np.zeros(len(cuts), PATCH_ENTRY), np.zeros(len(cuts), np.uint8)
        spools, is_cut = [SPOOL], np.zeros(len(cuts), bool)

        def enter(spool: int, patches: np.ndarray) -> None:
            places = patches["cut"]
            entries["spool"][places], entries["offset"][places] = spool, patches["offset"]
            entries["check"][places], has_missing[places] = patches["check"], patches["has_missing"]
            is_cut[places] = True

        for early in early_work(job):
            enter(len(spools), early.table)
            spools.append(early.file.name)
        with replacing(job.folder / SPOOL) as partial:
            partial.touch()
            for n, series in enumerate(self.block.series.values()):
                if len(chosen := np.flatnonzero(~is_cut & (cuts["source"] == n))):
                    writer = PatchWriter(self.block, plan, cuts, chosen, partial, partial.stat().st_size)
                    enter(0, writer.finished(writer.read_and_take(series, job.threads)))
            assert is_cut.all()
        return spools, entries.reshape(len(plan), -1), has_missing.reshape(len(plan), -1)
