"""A dataset in a few lines, and the code that loads it."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from gridshard.layouts.manifest import Manifest, SourceEntry
from gridshard.records.entries import file_entries
from gridshard.sampling.recipe import Feature
from gridshard.transforms import left_out_text
from gridshard.units import size_text

_MOST_AUDIT_LINES = 20
_MOST_CHARACTERS = 140  # of a transform's settings


def dataset_size(manifest: Manifest) -> str:
    return size_text(sum(entry.bytes for entry in file_entries(manifest)))


def shape_text(feature: Feature) -> str:
    return f"({', '.join(str(n or 'members') for n in feature.shape)})"


def dataset_lines(folder: Path, manifest: Manifest) -> list[str]:
    arrays = (f"{name} {shape_text(feature)}" for name, feature in manifest.features.items() if feature.shape)
    lines = [f"{folder}: {manifest.kind}, {dataset_size(manifest)}; {', '.join(arrays)}"]
    for name, split in manifest.splits.items():
        line = (
            f"  {name}: {split.samples:,} {counted(manifest, split.samples)} from {' to '.join(split.period)}"
        )
        if split.shards:
            line += f", in {len(split.shards)} shard{'s' * (len(split.shards) != 1)}"
        if split.lost_to_gaps:
            line += f"; gaps cost {split.lost_to_gaps:,} of its {split.steps:,} steps"
        lines.append(line + "".join(f"; {count:,} dropped ({why})" for why, count in split.dropped.items()))
    lines += [f"  {line}" for line in chain_lines(manifest.sources)]
    return lines + [f"  Warning: {text}" for text in manifest.warnings]


def audit_lines(summary: Sequence[str], where: object) -> list[str]:
    """The findings for a terminal. Control characters, which a file's names may hold, become "?"."""
    rest = [f"{where} has more findings."] * (len(summary) > _MOST_AUDIT_LINES)
    return [
        "".join(char if char.isprintable() else "?" for char in line) for line in summary[:_MOST_AUDIT_LINES]
    ] + rest


def chain_lines(sources: Mapping[str, SourceEntry]) -> list[str]:
    """A line for each transform behind these sources, with the steps that it left out."""
    lines = []
    for link in (link for source in sources.values() for link in source.transforms):
        settings = yaml.safe_dump(
            link.transform, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9
        )
        settings = textwrap.shorten(settings.strip()[1:-1], _MOST_CHARACTERS, placeholder=" ...")
        lost = f"; left out: {left_out_text(link.left_out)}" if link.left_out else ""
        lines.append(f"{link.source}: {settings} -> {link.steps:,} step{'s' * (link.steps != 1)}{lost}")
    return list(dict.fromkeys(lines))


def counted(manifest: Manifest, count: int = 2) -> str:
    """Return the words for what the manifest's `samples` counts."""
    plural = "s" * (count != 1)
    return f"step{plural} of columns" if manifest.kind == "columns" else f"sample{plural}"


def loading_lines(folder: Path, manifest: Manifest) -> list[str]:
    return [
        "import gridshard",
        f"data = gridshard.open({str(folder)!r}, split={manifest.usual_split()!r})",
        f"batch = next(data.batches({min(32, manifest.splits[manifest.usual_split()].samples)}))"
        "  # or data.to_tensorflow, data.to_torch",
    ]
