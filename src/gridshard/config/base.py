"""What all config models share."""

import ast
import inspect
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from gridshard.config.text import shown_key
from gridshard.errors import unknown
from gridshard.remote.urls import check_local, is_url

Item = TypeVar("Item")


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """With each key's docstring. `use_attribute_docstrings` would parse the source at every start."""
        schema = handler(core)
        keys = handler.resolve_ref_schema(schema)["properties"]
        for model in (base for base in reversed(cls.__mro__) if issubclass(base, Model)):
            for name, text in _attribute_docstrings(model):
                keys[cls.model_fields[name].alias or name]["description"] = text
        return schema

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in keys:
                raise unknown("key", shown_key(key), keys)
        return {key: value for key, value in given.items() if value is not None}


def _attribute_docstrings(model: type) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)


class OneOrList:
    """An annotation that accepts a single item in place of a list of one."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: list(value) if isinstance(value, list | tuple) else [value], handler(source)
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        as_list = handler(schema)
        return {"anyOf": [as_list["items"], as_list]}


def _no_repeats(items: list[Item]) -> list[Item]:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{item} is listed {count} times. List it once.")
    return items


def _valid_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", text):
        raise ValueError(
            f"'{text}' cannot name a file or a feature. Use up to 80 letters, digits, '_', '-' and '.'."
        )
    return text


def _expanded_path(value: object) -> object:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(text, str) and (not text or re.search(r"[\0\n\r]", text)):
        raise ValueError("a path must be one line of text.")
    return os.path.expanduser(text) if isinstance(text, str) else text


def _local(text: str) -> str:
    check_local(text, "this must be a local path, and not a URL. Download it first.")
    return text


def _local_or_url(text: str) -> str:
    if is_url(text.strip()):
        return text.strip()
    check_local(text, "a URL must be plain text that starts with its scheme, such as s3://.")
    return text


def _sorted_latitudes(bounds: tuple[float, float]) -> tuple[float, float]:
    if max(map(abs, bounds)) > 90:
        raise ValueError("latitudes run from -90 to 90. Give degrees north, not colatitude.")
    return min(bounds), max(bounds)


Many = Annotated[list[Item], Field(min_length=1), AfterValidator(_no_repeats), OneOrList()]
Name = Annotated[str, AfterValidator(_valid_name)]
PathText = Annotated[str, BeforeValidator(_expanded_path), AfterValidator(_local)]
PathOrUrl = Annotated[str, BeforeValidator(_expanded_path), AfterValidator(_local_or_url)]
Count = Annotated[int, Field(gt=0, le=10**9)]
Index = Annotated[int, Field(ge=0, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**64)]
Longitude = Annotated[float, Field(ge=-360, le=720)]
Latitudes = Annotated[tuple[float, float], AfterValidator(_sorted_latitudes)]
Longitudes = tuple[Longitude, Longitude]
