"""Put a split's samples in their stored order: as shards, or as a memmap dataset's tables."""

from collections import Counter
from pathlib import Path

import numpy as np

from gridshard.layouts import layout_named
from gridshard.layouts.layout import KeptSamples, ShardResult
from gridshard.layouts.manifest import SplitFiles
from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.products import Receipt, ShardStaging
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import SampleResult, ShardSpec
from gridshard.records.shards import stored_order


def main(spec_file: Path, receipt_file: Path, threads: int) -> None:
    spec: ShardSpec
    paths, job, spec = load_spec(spec_file)
    keys, tables, coverage = [], [], np.zeros(1, np.int64)
    dropped: Counter[str] = Counter()
    for sample_job in job.upstream:
        block: SampleResult = load_result(paths.result(sample_job))
        keys.append(block.keys)
        tables.append(block.rows)
        coverage = coverage + block.coverage
        dropped.update(block.dropped)
    rows = np.concatenate(tables)
    del tables
    kept = KeptSamples(rows, *stored_order(keys, spec.shuffle), [paths.spool(each) for each in job.upstream])

    staging = ShardStaging(paths, paths.staging(job.id), paths.dataset(spec.dataset))
    layout = layout_named(spec.format)
    files = layout.write(spec.task, spec.split, kept, staging, threads) if len(rows) else SplitFiles()
    result = ShardResult(len(rows), dict(sorted(dropped.items())), coverage, files)
    save_result(receipt_file, Receipt(result, staging.products(files)))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "receipt_file", threads=True).parse_args()))
