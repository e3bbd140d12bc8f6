"""The references of the Python interface and of the adapters, from their signatures and docstrings.

griffe reads the source and imports nothing, so this needs neither torch nor TensorFlow.
"""

import functools
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

ADAPTERS = "atmodist", "cbrain", "nersc", "rainbench"
INTRODUCTION = """\
# Python interface

Everything on this page keeps working in later releases. The examples use the files and names of
[your first forecast](../getting-started/first-forecast.md): `data` is its dataset, `model` its model, and
`pre` its preprocessor. `batch` is a batch from `data.to_torch`, `scorer` a scorer, and `mixed` a mix.
"""
ADAPTERS_INTRODUCTION = """\
# Adapters

These have the names and arguments of the scripts that gridshard replaces.
[Coming from another script](../guides/coming-from.md) lists every difference in behaviour.
"""


@functools.cache
def package() -> griffe.Module:
    source = Path(__file__).resolve().parents[2] / "src"
    return griffe.load("gridshard", search_paths=[source], docstring_parser="google", allow_inspection=False)


def exported(module: griffe.Module) -> list[griffe.Object]:
    """The functions and classes in a module's `__all__`."""
    members = (module[str(name)] for name in module.exports)
    return [member for member in members if member.is_function or member.is_class]


def interface() -> list[griffe.Object]:
    """The functions, then the classes, and the errors last. A Scorer is public since `scorer` returns one."""
    members = [*exported(package()), package()["scores.scorer.Scorer"]]
    return sorted(members, key=lambda member: (member.is_class, member.name.startswith("Gridshard")))


def adapter(name: str) -> list[griffe.Object]:
    return exported(package()[f"compat.{name}"])


def methods(owner: griffe.Object) -> list[griffe.Object]:
    """A class's public methods and properties, with those that it inherits."""
    members = owner.all_members.values() if owner.is_class else ()
    public = (member for member in members if not member.name.startswith("_"))
    chosen = (member for member in public if member.is_function or "property" in member.labels)
    return sorted(chosen, key=lambda member: member.name)


def parameters(member: griffe.Object) -> list[griffe.Parameter]:
    """What a user passes. A class that users do not call themselves documents no arguments, and has none."""
    if member.is_attribute or (member.is_class and not sections(member, "parameters")):
        return []
    return [parameter for parameter in member.parameters if parameter.name != "self"]


def sections(member: griffe.Object, kind: str) -> list[griffe.DocstringSection]:
    parsed = member.docstring.parsed if member.docstring else []
    return [section for section in parsed if section.kind.value == kind]


def example(member: griffe.Object) -> str:
    notes = (section.value for section in sections(member, "admonition"))
    return "\n".join(note.description for note in notes if note.annotation == "example")


def python_page() -> str:
    parts, shown = [INTRODUCTION], {}
    for member in interface():
        parts.append(_entry("##", member.name, member, "gridshard."))
        own = [method for method in methods(member) if method.canonical_path not in shown]
        if shared := [method for method in methods(member) if method.canonical_path in shown]:
            links = (f"[`{method.name}`](#{shown[method.canonical_path]})" for method in shared)
            parts.append(f"It shares these methods with a dataset: {', '.join(links)}.\n")
        for method in own:
            shown[method.canonical_path] = f"{member.name}{method.name}".lower()
            parts.append(_entry("###", f"{member.name}.{method.name}", method))
    return "\n".join(parts)


def adapters_page() -> str:
    parts = [ADAPTERS_INTRODUCTION]
    for name in ADAPTERS:
        parts.append(f"## gridshard.compat.{name}\n")
        for member in adapter(name):
            parts.append(_entry("###", member.name, member))
            parts += [_entry("####", f"{member.name}.{method.name}", method) for method in methods(member)]
    return "\n".join(parts)


def _entry(level: str, title: str, member: griffe.Object, prefix: str = "") -> str:
    parts = [f"{level} {title}"]
    if member.is_function or parameters(member):
        call = f"{prefix}{member.name}({', '.join(_signature(member))})"
        parts.append("```text\n" + textwrap.fill(call, 90, subsequent_indent="    ") + "\n```")
    parts += [section.value for section in sections(member, "text")]
    for section in sections(member, "parameters"):
        rows = [f"| `{entry.name}` | {' '.join(entry.description.split())} |" for entry in section.value]
        parts.append("\n".join(["| argument | meaning |", "| --- | --- |", *rows]))
    if code := example(member):
        parts.append(f"```python\n{code}\n```")
    return "\n\n".join(parts) + "\n"


def _signature(member: griffe.Object) -> Iterator[str]:
    is_past_star = False
    for parameter in parameters(member):
        if parameter.kind is griffe.ParameterKind.keyword_only and not is_past_star:
            is_past_star = True
            yield "*"
        if parameter.kind is griffe.ParameterKind.var_keyword:
            yield f"**{parameter.name}"
        else:
            yield parameter.name if parameter.default is None else f"{parameter.name}={parameter.default}"
