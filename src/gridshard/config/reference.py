"""The config reference, generated from the models."""

from typing import Any, get_args

from gridshard.config.base import Model
from gridshard.config.datasets import (
    KINDS,
    Common,
    Difference,
    Importance,
    Keep,
    OffsetRange,
    Patched,
    Window,
)
from gridshard.config.exports import Export
from gridshard.config.normalize import Given, Normalize
from gridshard.config.quantities import Amount, Vectors
from gridshard.config.root import Config
from gridshard.config.scores import Scores
from gridshard.config.source import Axes, Crop, Extent, Source, Statistics, Table
from gridshard.config.splits import Cycle, Dates, Files
from gridshard.config.transforms import Derived, Transform


def _transform_sections() -> dict[str, type[Model]]:
    """A section for each model of settings, titled by the transforms that take it."""
    keys: dict[type[Model], list[str]] = {}
    for name, field in Transform.model_fields.items():
        for option in get_args(field.annotation):
            if isinstance(option, type) and issubclass(option, Model):
                keys.setdefault(option, []).append(f"transforms.{name}")
    return {" and ".join(titles): model for model, titles in keys.items()}


_SECTIONS: dict[str, type[Model]] = {
    "Top level": Config,
    "sources.NAME": Source,
    "sources.NAME.axes": Axes,
    "sources.NAME.crop": Crop,
    "sources.NAME.extent": Extent,
    "sources.NAME.statistics": Statistics,
    "sources.NAME.table": Table,
    "sources.NAME.treat_as, with a period": Amount,
    "sources.NAME.vectors": Vectors,
    "sources.NAME.transforms": Transform,
    "transforms.derive.NAME": Derived,
    **_transform_sections(),
    "splits.NAME, by date": Dates,
    "splits.NAME, by cycle": Cycle,
    "splits.NAME, by files": Files,
    "datasets.NAME": Common,
    "datasets.NAME.normalize": Normalize,
    "datasets.NAME.normalize.given": Given,
    "datasets.NAME, patch keys": Patched,
    "datasets.NAME.keep": Keep,
    "datasets.NAME.importance": Importance,
    **{f"datasets.NAME, kind: {kind}": model for kind, model in KINDS.items()},
    "datasets.NAME.fields.NAME": Window,
    "datasets.NAME.fields.NAME.offsets, as a range": OffsetRange,
    "datasets.NAME.fields.NAME.difference, with exceptions": Difference,
    "scores.NAME": Scores,
    "exports.NAME": Export,
}

_INTRODUCTION = """\
# Config reference

These are all the keys of a config. NAME stands for a name that you choose. An unknown or repeated key is
an error. Paths are relative to the folder in which you run gridshard.

[The data model](../concepts/data-model.md) explains the words, and [Values and limits](limits.md) shows how
to write sizes, durations and dates. `gridshard schema` prints a JSON schema for your editor.
"""


def reference() -> str:
    return "\n".join([_INTRODUCTION, *(_section(title, model) for title, model in _SECTIONS.items())])


def _section(title: str, model: type[Model]) -> str:
    schema = model.model_json_schema()
    parent = model.__mro__[1]
    shown_above = getattr(parent, "model_fields", {}) if parent in _SECTIONS.values() else {}
    rows = [
        f"## {title}",
        "",
        schema["description"],
        "",
        "| key | type | default | meaning |",
        "| --- " * 4 + "|",
    ]
    for key, entry in schema["properties"].items():
        if key in shown_above or key == "kind":
            continue
        default = "" if entry.get("default") is None else f"`{_yaml(entry['default'])}`"
        default = "required" if key in schema.get("required", ()) else default
        meaning = " ".join(entry["description"].split())  # a cell of a table has one line
        rows.append(f"| `{key}` | {_type(entry)} | {default} | {meaning} |")
    return "\n".join(rows) + "\n"


def _yaml(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).replace("'", "")


def _type(entry: dict[str, Any]) -> str:
    if choices := entry.get("anyOf") or entry.get("oneOf"):
        if lists := [choice for choice in choices if choice.get("items") in choices]:
            covered = lists[0], lists[0]["items"], {"type": "null"}
            others = [choice for choice in choices if choice not in covered]
            return " or ".join([f"{_type(lists[0]['items'])} (one or a list)", *map(_type, others)])
        return " or ".join(dict.fromkeys(_type(choice) for choice in choices if choice.get("type") != "null"))
    if "enum" in entry:
        return ", ".join(f"`{choice}`" for choice in entry["enum"])
    if "prefixItems" in entry:
        return f"two {_type(entry['prefixItems'][0])}s"
    if "items" in entry:
        return f"list of {_type(entry['items'])}"
    if isinstance(entry.get("type"), list):
        return entry["title"].lower()
    return {"string": "text", "object": "mapping"}.get(entry.get("type", "object"), entry.get("type", ""))
