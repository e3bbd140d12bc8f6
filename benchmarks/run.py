"""The comparisons of docs/performance.md. They need 12 GB of disk, and the originals 20 GB of memory."""

import argparse
import tempfile
from pathlib import Path

import auditing
import building
import computing
import forecasting
import grib
import levels
import precision
import public_store
import reach
import reading
import real_archives
import regridding
import scaling
import scoring
import tables
import variants
import wrappers
from chart import chart
from timing import Setting

BENCHMARKS = [
    building.memmap,
    building.statistics,
    building.blosc,
    building.deflated,
    computing.transforms,
    levels.model_levels,
    scoring.scores,
    tables.ten_million_rows,
    tables.more_tables,
    auditing.audit,
    auditing.report,
    auditing.million_steps,
    reach.fetched_bytes,
    reach.served_statistics,
    public_store.arco_requests,
    public_store.arco_dry_run,
    reach.mesh_weights,
    regridding.conservative_weights,
    grib.to_store,
    grib.scan,
    grib.by_index,
    real_archives.small_files,
    real_archives.whole_frames,
    real_archives.many_files,
    reading.shards,
    reading.patches,
    reading.nersc,
    precision.sixteen_bits,
    wrappers.fewer_offsets,
    wrappers.mixture,
    scaling.more_steps,
    computing.more_computed_steps,
    forecasting.longer_forecasts,
    scaling.more_files,
    scaling.more_cores,
    scaling.more_jobs,
    scaling.more_samples,
    scaling.nothing_to_do,
    variants.allocator,
    variants.warm_process,
    variants.one_pass,
    variants.store_in_one_pass,
    variants.loader_turns,
    variants.shared_tensors,
]


def main() -> None:
    by_name = {function.__name__: function for function in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument(
        "--originals", type=Path, help="the original scripts' folder; without it, their rows are skipped"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    arguments = parser.parse_args()
    originals, charted = arguments.originals and arguments.originals.resolve(), []
    print("| work | gridshard | against | its cost | ratio of the medians (and of each turn) |")
    print("| --- " * 5 + "|")
    for benchmark in (by_name[name] for name in arguments.only):
        with tempfile.TemporaryDirectory() as folder:
            for row in benchmark(Setting(Path(folder), arguments.repeats, originals)):
                print(row, flush=True)
                has_peer = (
                    benchmark.__module__ in ("building", "reading") or benchmark is computing.transforms
                )
                charted += [row] * (has_peer and row.against not in (building.FLOOR, building.FIRST_BUILD))
    if arguments.chart:
        arguments.chart.write_text(chart(charted))


if __name__ == "__main__":
    main()
