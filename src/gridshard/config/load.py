"""Reading a config, and saying in a few lines what is wrong with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gridshard.config.base import Model
from gridshard.config.datasets import KINDS
from gridshard.config.root import Config
from gridshard.config.text import Place, read_document
from gridshard.errors import GridshardError, about

AnyModel = TypeVar("AnyModel", bound=Model)
_MOST_SHOWN = 8
_PLAIN = {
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


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """`overrides` are laid over the file's keys, mapping by mapping."""
    with about(str(path)):
        document = read_document(path)
        if not isinstance(document.value, dict):
            raise GridshardError(
                "a config needs `sources` and `datasets`. `gridshard init FILES` writes one."
            )
        return validate(Config, _overlay(document.value, overrides or {}), document.lines)


def validate(model: type[AnyModel], value: object, lines: Mapping[Place, int] | None = None) -> AnyModel:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problems = list(dict.fromkeys(_describe(each, lines or {}) for each in error.errors()))
    if len(problems) == 1:
        raise GridshardError(problems[0])
    raise GridshardError("\n  ".join([f"{len(problems)} mistakes:", *problems[:_MOST_SHOWN]]))


def _overlay(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, Mapping):
        return base | {key: _overlay(base.get(key), value) for key, value in top.items()}
    return top


def _describe(error: Mapping[str, Any], lines: Mapping[Place, int]) -> str:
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
        plain = _PLAIN.get(error["type"]) or error["msg"].replace("Input should be", "expected")
        message = f"{plain}; found {'nothing' if error['input'] is None else repr(error['input'])[:60]}."
    known = (tuple(place[:n]) for n in range(len(place), 0, -1))
    line = next((f"line {lines[each]}, " for each in known if each in lines), "")
    where = ".".join(part for part in place if isinstance(part, str))
    return f"{line}{where}: {message}" if where else message
