"""The only classes that are saved: gridshard's own dataclasses, named tuples and pydantic models."""

import dataclasses
import functools
import importlib
from typing import Any

from pydantic import BaseModel

TYPE = "@"  # the key under which each JSON object says what it stands for


@functools.cache
def own_class(name: str) -> type:
    module, _, class_name = name.partition(":")
    if not module.startswith("gridshard."):
        raise ImportError(module)
    kind: type = getattr(importlib.import_module(module), class_name)
    field_names(kind)
    return kind


@functools.cache
def field_names(kind: Any) -> tuple[str, ...]:
    if isinstance(kind, type) and kind.__module__.startswith("gridshard."):
        if dataclasses.is_dataclass(kind):
            return tuple(field.name for field in dataclasses.fields(kind))
        if issubclass(kind, BaseModel):
            return tuple(kind.model_fields)
        if issubclass(kind, tuple):
            return tuple(kind._fields)  # type: ignore[attr-defined]
    raise TypeError(f"{kind} is not one of gridshard's dataclasses, named tuples or models")


def filled_in(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, tuple):
        return kind(**fields)
    value = object.__new__(kind)
    vars(value).update({name: fields[name] for name in field_names(kind)})
    return value
