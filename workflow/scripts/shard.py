"""Put a split's samples in their stored order: as shards, or as a memmap dataset's tables."""

from pathlib import Path

from gridshard.layouts import layout_named
from gridshard.layouts.layout import ShardResult
from gridshard.layouts.manifest import SplitFiles
from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.kept import BlocksOfPatches, SampledBlocks
from gridshard.pipeline.products import Receipt, ShardStaging
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import ShardSpec


def main(spec_file: Path, receipt_file: Path, threads: int) -> None:
    spec: ShardSpec
    paths, job, spec = load_spec(spec_file)
    if spec.records:
        kept: SampledBlocks = BlocksOfPatches(paths, job, spec.shuffle, spec.records)
    else:
        kept = SampledBlocks(paths, job.upstream, spec.shuffle)

    staging = ShardStaging(paths, paths.staging(job.id), paths.dataset(spec.dataset))
    layout = layout_named(spec.format)
    files = layout.write(spec.task, spec.split, kept, staging, threads) if len(kept) else SplitFiles()
    result = ShardResult(len(kept), dict(sorted(kept.dropped.items())), kept.coverage, files)
    save_result(receipt_file, Receipt(result, staging.products(files)))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "receipt_file", threads=True).parse_args()))
