"""A `sample` job that leaves patches in physical units, for `shard` to normalize and encode."""

from pathlib import Path

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.pipeline.riders import left_by_riders
from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.patch_writer import MISSING_BITS, PatchWriter
from gridshard.sampling.plan import Block
from gridshard.sampling.sampler import Sampler

# Where one patch of a sample lies. `spool` counts the job's spools, of which its own is the first.
PATCH_ENTRY = np.dtype([("spool", "<u4"), ("offset", "<u8"), ("check", "<u4")])


def spool_patches(
    block: Block, plan: np.ndarray, own_spool: Path, early: Path, threads: int
) -> tuple[np.ndarray, np.ndarray, list[Path]]:
    """Take the patches that the statistics pass left in the folder `early`, and cut the rest.

    Returns, as (line, cut), each one's PATCH_ENTRY and whether it has a missing value; and the spools.
    """
    cuts = list_cuts(block, plan).ravel()
    entries, spools = np.zeros(len(cuts), PATCH_ENTRY), [own_spool]
    is_there, has_missing = np.zeros(len(cuts), bool), np.zeros(len(cuts), np.uint8)

    def note(spool: int, patches: np.ndarray) -> None:
        own = patches["cut"]
        entries["spool"][own], is_there[own], has_missing[own] = spool, True, patches["has_missing"]
        entries["offset"][own], entries["check"][own] = patches["offset"], patches["check"]

    for spool, patches in left_by_riders(early, ".spool"):
        note(len(spools), patches)
        spools.append(spool)
    with replacing(own_spool) as partial:
        partial.touch()
        for n, series in enumerate(block.series.values()):
            if len(chosen := np.flatnonzero(~is_there & (cuts["source"] == n))):
                writer = PatchWriter(block, plan, cuts, chosen, partial, partial.stat().st_size)
                note(0, writer.finished(writer.read_and_take(series, threads)))
        assert is_there.all()
    return entries.reshape(len(plan), -1), has_missing.reshape(len(plan), -1), spools


def kept_despite_missing(block: Block, plan: np.ndarray, has_missing: np.ndarray) -> np.ndarray:
    """Apply each field's `missing` to the (line, cut) flags, and return which lines stay."""
    kept: np.ndarray = ~(has_missing & MISSING_BITS["skip"]).any(1)
    if (refused := kept & (has_missing & MISSING_BITS["error"]).any(1)).any():
        list(Sampler(block, plan[refused][:1], None).run(1))  # it raises the error that names the file
        raise GridshardError("the input has changed since its patches were cut. Run again with --forceall.")
    return kept
