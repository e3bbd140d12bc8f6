"""What a run says before and after it builds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridshard.files import read_json
from gridshard.pipeline.work import Work
from gridshard.records.manifest import Manifest, file_entries, read_manifest
from gridshard.units import size_text


def forecast(name: str, planned: Mapping[str, Any]) -> str:
    counts = ", ".join(f"{split} {count:,}" for split, count in planned["samples"].items())
    form = "before compression" if planned["format"] == "tfrecord" else "in the memmap store"
    return (
        f"Planned {name}: {'at most ' * planned['may_drop']}{counts} samples, "
        f"{size_text(planned['bytes'])} {form}."
    )


def summary(work: Work) -> str:
    catalog = read_json(work.catalog)
    lines = [f"Statistics are in {work.source(name) / 'moments.json'}" for name in catalog["statistics"]]
    manifests = {work.dataset(name): read_manifest(work.dataset(name)) for name in catalog["datasets"]}
    for folder, manifest in manifests.items():
        lines += ["", *_dataset_lines(folder, manifest)]
    for folder, manifest in list(manifests.items())[:1]:
        split = next(iter(manifest["splits"]))
        lines += [
            "",
            "To read one:",
            "  import gridshard",
            f"  data = gridshard.open({str(folder)!r}, split={split!r})",
            f"  data[0][{next(iter(manifest['features']))!r}]",
        ]
        if manifest["format"] == "tfrecord":
            codec = "" if manifest["compression"] == "none" else manifest["compression"].upper()
            pattern = str(folder / f"{split}.*.tfrecords")
            lines += [
                "or, with TensorFlow alone:",
                f"  tf.data.TFRecordDataset(tf.io.gfile.glob({pattern!r}), {codec!r})",
            ]
    return "\n".join(lines)


def _dataset_lines(folder: Path, manifest: Manifest) -> list[str]:
    size = size_text(sum(each["bytes"] for each in file_entries(manifest)))
    arrays = (
        f"{name} ({', '.join(str(n or 'members') for n in each['shape'])})"
        for name, each in manifest["features"].items()
        if each["shape"]
    )
    lines = [f"{folder}: {manifest['kind']}, {size}; {', '.join(arrays)}"]
    for name, split in manifest["splits"].items():
        line = f"  {name}: {split['samples']:,} samples from {' to '.join(split['period'])}"
        if "shards" in split:
            line += f", in {len(split['shards'])} shard{'s' * (len(split['shards']) != 1)}"
        lines.append(
            line + "".join(f"; {count:,} dropped ({why})" for why, count in split["dropped"].items())
        )
    return lines
