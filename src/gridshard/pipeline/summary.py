"""What a run says before and after it builds."""

from collections.abc import Mapping
from typing import Any

from gridshard.files import read_json
from gridshard.pipeline.work import Work
from gridshard.records.manifest import read_manifest
from gridshard.report.text import dataset_lines, loading_lines
from gridshard.units import size_text

_WORTH_CLEANING = 1_000_000_000


def forecast(name: str, planned: Mapping[str, Any]) -> str:
    counts = ", ".join(f"{split} {count:,}" for split, count in planned["samples"].items())
    form = "before compression" if planned["format"] == "tfrecord" else "in the memmap store"
    counts = f"at most {counts}" if planned["may_drop"] else counts
    return f"Planned {name}: {counts} samples, {size_text(planned['bytes'])} {form}."


def summary(work: Work) -> str:
    catalog = read_json(work.catalog)
    manifests = {work.dataset(name): read_manifest(work.dataset(name)) for name in catalog["datasets"]}
    lines = [line for folder, manifest in manifests.items() for line in dataset_lines(folder, manifest)]
    lines += [f"Statistics are in {work.moments(name)}" for name in catalog["statistics"]]
    spare = sum(
        path.stat().st_size for folder in ("sample", "copies") for path in work.root.glob(f"{folder}/*")
    )
    if spare > _WORTH_CLEANING:
        lines.append(f"`gridshard clean` would free {size_text(spare)} of intermediates.")
    for folder, manifest in list(manifests.items())[:1]:
        lines += [f"Pictures are in {work.report}", "", "To read one:"]
        lines += [f"  {line}" for line in loading_lines(folder, manifest)]
    return "\n".join([*lines, "", work.probed.read_text("utf-8")] if work.probed.exists() else lines)
