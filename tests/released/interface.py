"""Every public name, as lines of text. Run in this folder, it adds the new ones to interface.txt."""

import importlib
import inspect
import json
import re
from pathlib import Path

import gridshard
from gridshard.cli import make_parser
from gridshard.config.root import Config

PINNED = Path(__file__).with_name("interface.txt")
MODULES = [
    "gridshard",
    *(f"gridshard.compat.{name}" for name in ("atmodist", "cbrain", "nersc", "rainbench")),
]
# A call or a config that gives one of these still works.
BECAME_OPTIONAL = {("gridshard.open_source", "files"), ("Keep", "above"), ("Keep", "fraction")}


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))


def _described(name, value):
    yield name
    if inspect.isclass(value):
        inherited = (each for each in reversed(value.__mro__) if each.__module__.startswith("gridshard"))
        for key, member in {key: member for each in inherited for key, member in vars(each).items()}.items():
            if inspect.isfunction(member) and (
                key in ("__init__", "__len__", "__getitem__") or key[0] != "_"
            ):
                yield from (
                    _described(f"{name}.{key}", member)
                    if key[0] != "_" or key == "__init__"
                    else [f"{name}.{key}"]
                )
    elif inspect.isfunction(value):
        for n, each in enumerate(inspect.signature(value).parameters.values()):
            place = f"{n}: " if each.kind == each.POSITIONAL_OR_KEYWORD else ""
            if each.name != "self":
                yield f"{name}({place}{each.replace(annotation=each.empty)})"
            if (name, each.name) in BECAME_OPTIONAL:
                yield f"{name}({place}{each.name})"


def command_names():
    yield from (f"gridshard {flag}" for action in make_parser()._actions for flag in action.option_strings)
    for name, parser in make_parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                yield f"gridshard {name} {flag}"


def config_keys():
    schema = Config.model_json_schema()
    for model, described in {"Config": schema, **schema["$defs"]}.items():
        for key, each in described.get("properties", {}).items():
            yield f"config {model}.{key}" + (f" = {json.dumps(each['default'])}" if "default" in each else "")
            if (model, key) in BECAME_OPTIONAL:
                yield f"config {model}.{key}"
            for choice in (value for option in each.get("anyOf", [each]) for value in _choices(option)):
                yield f"config {model}.{key}: {choice}"


def _choices(option):
    if nested := option.get("anyOf", option.get("oneOf")):
        return [choice for each in nested for choice in _choices(each)]
    return [option["const"]] if "const" in option else option.get("enum", ())


def rule_names():
    for path in Path(gridshard.snakefile()).parent.rglob("*"):
        if path.name == "Snakefile" or path.suffix == ".smk":
            yield from (
                f"rule {name}" for name in re.findall(r"^(?:rule|checkpoint) (\w+):", path.read_text(), re.M)
            )


def current():
    return {*rule_names(), *python_names(), *command_names(), *config_keys()}


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *current()})))
