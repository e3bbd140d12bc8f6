"""A dataset in a few lines, and the code that loads it."""

from pathlib import Path

from gridshard.layouts.manifest import Manifest
from gridshard.records.entries import file_entries
from gridshard.sampling.recipe import Feature
from gridshard.units import size_text


def dataset_size(manifest: Manifest) -> str:
    return size_text(sum(each.bytes for each in file_entries(manifest)))


def shape_text(feature: Feature) -> str:
    return f"({', '.join(str(n or 'members') for n in feature.shape)})"


def dataset_lines(folder: Path, manifest: Manifest) -> list[str]:
    arrays = (f"{name} {shape_text(each)}" for name, each in manifest.features.items() if each.shape)
    lines = [f"{folder}: {manifest.kind}, {dataset_size(manifest)}; {', '.join(arrays)}"]
    for name, split in manifest.splits.items():
        line = f"  {name}: {split.samples:,} {counted(manifest)} from {' to '.join(split.period)}"
        if split.shards:
            line += f", in {len(split.shards)} shard{'s' * (len(split.shards) != 1)}"
        lines.append(line + "".join(f"; {count:,} dropped ({why})" for why, count in split.dropped.items()))
    return lines + [f"  Warning: {text}" for text in manifest.warnings]


def counted(manifest: Manifest) -> str:
    """Return the words for what the manifest's `samples` counts."""
    return "steps of columns" if manifest.kind == "columns" else "samples"


def loading_lines(folder: Path, manifest: Manifest) -> list[str]:
    return [
        "import gridshard",
        f"data = gridshard.open({str(folder)!r}, split={manifest.usual_split()!r})",
        f"batch = next(data.batches({min(32, manifest.splits[manifest.usual_split()].samples)}))"
        "  # or data.to_tensorflow, data.to_torch",
    ]
