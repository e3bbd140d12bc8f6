"""Reading a config, and saying in a few lines what is wrong with it."""

import datetime
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gridshard.config.base import Model
from gridshard.config.datasets import KINDS
from gridshard.config.root import Config
from gridshard.config.stray_secrets import without_stray_secrets
from gridshard.config.text import KeyPath, read_document
from gridshard.errors import GridshardError, about
from gridshard.remote.urls import redacted

AnyModel = TypeVar("AnyModel", bound=Model)
_MOST_MISTAKES_SHOWN = 8
_DATE_KEYS = ("splits", "from"), ("splits", "to"), ("sources", "start"), ("sources", "exclude")
_MAYBE_OCTAL = range(8, 512)  # what YAML makes of the years 0010 to 0777
_PLAIN_MESSAGES = {
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "model_attributes_type": "expected keys and values",
    "tuple_type": "expected two numbers in brackets, as in [16, 32]",
    "string_type": "expected text",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "float_parsing": "expected a number such as 0.25 or 1e-5",
    "float_type": "expected a number",
    "bool_parsing": "expected true or false",
}


def load_config(
    path: Path, overrides: Mapping[str, Any] | None = None, model: type[Config] = Config
) -> Config:
    """Read and validate a config file. `overrides` are merged over its keys, as by `overlay`."""
    with about(str(path)):
        document = read_document(path)
        if not isinstance(document.value, dict):
            raise GridshardError(
                "a config needs `sources` and `datasets`. `gridshard init FILES` writes one."
            )
        return validate(model, overlay(document.value, overrides or {}), document.lines)


def config_from_values(values: object) -> Config:
    """Validate a config that another YAML parser, such as Snakemake's, has read or a program has built."""
    with about("gridshard's config"):
        if not isinstance(values, Mapping) or not values:
            raise GridshardError(
                "it is empty. Pass a config in the Snakefile's `module` block, as in "
                "`config: config['data']`."
            )
        return validate(Config, _as_text(values, ()))


def _as_text(value: object, place: KeyPath) -> object:
    """Turn the integers and dates that another YAML parser made back into text.

    A date that it read as a number is refused if what was typed cannot be recovered.
    """
    if isinstance(value, Mapping):
        return {
            _as_text(key, (*place, "")): _as_text(item, (*place, str(key))) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_as_text(item, place) for item in value]
    where = ".".join(filter(None, map(str, place)))
    is_date = len(place) > 2 and (place[0], place[2]) in _DATE_KEYS
    if is_date and (isinstance(value, float) or value in _MAYBE_OCTAL):
        raise GridshardError(
            f"{where}: YAML read this date as the number {value}, which may not be what was typed: "
            "it reads 0010 as 8, and 1979.10 as 1979.1. Put the date in quotes."
        )
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value) if type(value) is int else value


def validate(model: type[AnyModel], value: object, lines: Mapping[KeyPath, int] | None = None) -> AnyModel:
    try:
        return model.model_validate(without_stray_secrets(value, lines or {}))
    except ValidationError as error:
        problems = list(dict.fromkeys(redacted(_describe(found, lines or {})) for found in error.errors()))
    if len(problems) == 1:
        raise GridshardError(problems[0])
    raise GridshardError("\n  ".join([f"{len(problems)} mistakes:", *problems[:_MOST_MISTAKES_SHOWN]]))


def overlay(base: Any, top: Any) -> Any:
    """Return `top` in place of `base`, except that mappings are merged key by key."""
    if isinstance(base, dict) and isinstance(top, Mapping):
        return base | {key: overlay(base.get(key), value) for key, value in top.items()}
    return top


def _shown(value: object) -> str:
    """Quote a value for a message, without text in braces, which may be misplaced `storage_options`."""
    return re.sub(r"\{.*", "{...}", redacted(repr(value)))[:60]


def _describe(error: Mapping[str, Any], lines: Mapping[KeyPath, int]) -> str:
    # pydantic also lists the branch that it took of each union.
    place = [part for part in error["loc"] if not str(part).startswith(("<", "[key]"))]
    if len(place) > 2 and place[0] == "datasets" and place[2] in KINDS:
        del place[2]
    if error["type"] == "missing":
        last = place.pop()
        message = "expected two numbers." if isinstance(last, int) else f"`{last}` is missing. Add it."
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        plain = _PLAIN_MESSAGES.get(error["type"]) or error["msg"].replace("Input should be", "expected")
        message = f"{plain}; found {'nothing' if error['input'] is None else _shown(error['input'])}."
        if error["type"] == "string_type" and isinstance(error["input"], bool):
            message += " YAML reads a word such as `no` that way, so put it in quotes."
    known = (tuple(place[:n]) for n in range(len(place), 0, -1))
    line = next((f"line {lines[path]}, " for path in known if path in lines), "")
    where = ".".join(part for part in place if isinstance(part, str))
    return f"{line}{where}: {message}" if where else message
