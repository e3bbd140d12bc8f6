"""Whether a split's samples are spooled as patches, or as finished records.

Patches need no constants. So they can be cut during the statistics pass, and serve any normalization. But
they are neither compressed nor reduced, and only the few `shard` jobs share the work of encoding them.
"""

from collections import Counter

from gridshard.layouts.layout import DatasetToBuild
from gridshard.pipeline.stages.one_pass import MOST_PATCHES
from gridshard.sampling.plan import used_channels, used_steps
from gridshard.stats.measure import channel_groups

_MOST_PATCHES_PER_SHARD = 200_000
_BEST_COMPRESSION = 10_000  # if files seem to be compressed by more than this, their sizes are wrong


def patches_per_source(dataset: DatasetToBuild, split: str) -> tuple[Counter[str], Counter[str]]:
    """How many patches a split takes from each source, and their bytes."""
    outline, counts, sizes = dataset.splits[split], Counter[str](), Counter[str]()
    for field in dataset.schema.recipe.fields:
        count = outline.planned * ((outline.members or 1) if field.all_members else field.slots)
        counts[field.source] += count
        sizes[field.source] += count * field.nbytes
    return counts, sizes


def spools_patches(dataset: DatasetToBuild, split: str, record_bytes: int, shards: int) -> bool:
    recipe, (counts, sizes) = dataset.schema.recipe.of_split(split), patches_per_source(dataset, split)
    # `keep` and `importance` may drop nearly all the patches that were spooled.
    if recipe.selects_by_value or counts.total() > _MOST_PATCHES_PER_SHARD * shards:
        return False
    decoded = on_disk = writes = 0
    for name, source in dataset.sources.items():
        steps = used_steps(recipe, name, dataset.anchors[split].slot_steps)
        series = source.series.with_channels(used_channels(recipe, source)).select(steps)
        decoded += int(series.present.sum()) * series.decoded_frame_bytes
        on_disk += sum(file.size for file in series.input_files())
        writes += counts[name] * len(channel_groups(series))
    if on_disk * _BEST_COMPRESSION < decoded:  # such as a store on a server
        on_disk = decoded
    # Patches are written and read once. Records are too, after the input has been read again.
    is_cheaper = 2 * sizes.total() <= decoded + 2 * dataset.splits[split].planned * record_bytes
    blocks = -(-decoded // dataset.block_size)
    return is_cheaper and sizes.total() <= min(decoded, on_disk) and writes <= MOST_PATCHES * blocks


def cut_while_measuring(dataset: DatasetToBuild, split: str, source: str) -> bool:
    """Whether the source's patches are few enough to be cut by the jobs that measure it."""
    series = dataset.sources[source].series
    steps = used_steps(dataset.schema.recipe, source, dataset.anchors[split].slot_steps)
    size = patches_per_source(dataset, split)[1][source]
    return size <= len(steps) * series.decoded_step_bytes and not series.constant
