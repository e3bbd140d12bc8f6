"""Which field a GRIB message holds: its name, level and member, and all else that could tell it from another.

In GRIB 2, every key of the product definition describes the field, unless it is known to be about its time,
its level, its member or its production. So a template that is new to gridshard loses nothing.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import eccodes
import numpy as np

from gridshard.quantities.levels import ModelLevel
from gridshard.sources.files.header import Trait

# The keys that place a message along an axis.
_OF_AN_AXIS = re.compile(
    r"^(year|month|day|hour|minute|second|century)($|Of(End|Century|Reference))|^P[12]$|^level$"
    r"|forecastTime|indicatorOfUnit|unitOfTime|lengthOfTimeRange|^scale.*FixedSurface|^perturbationNumber",
    re.IGNORECASE,
)
# The keys that are in the name already, or may change while the field stays the same.
_NOT_OF_THE_FIELD = re.compile(
    r"^(section\d|NV$|pv$|nlev|uuid|padding|reserved|productDefinitionTemplate|parameter(Category|Number))"
    r"|^(year|month|day|hour|minute|second)s?(Of|After)|^(total)?numberOf|^sampleSize|TimeIncrement"
    r"|GeneratingProcess|backgroundProcess|^input|typeOfEnsemble|forecastProbabilityNumber|^satellite",
    re.IGNORECASE,
)
# Local sections change with each model version, so only these of their keys are taken to describe the field.
_LOCAL_KEYS = ("direction", "frequency", "channel", "instrument", "quantile", "iteration", "diagnostic")
# ECMWF's MARS types for a model's state or its mean over time, such as analyses and forecasts.
_PLAIN_TYPES = {"an", "fc", "cf", "pf", "4v", "fg", "ia", "oi", "3v", "cv", "fcmean"}
# ECMWF's MARS types that are computed from all members, such as the ensemble mean. Their `number`, if any, is
# a cluster's or a quantile's.
_ENSEMBLE_STATISTICS = {"em", "es", "ep", "efi", "efic", "sot", "taem", "taes", "hcmean", "cm", "cs", "tu"}
# Types of generating process that give something other than the parameter itself: probabilities, errors,
# climatologies and differences.
_OTHER_QUANTITIES = (5, 6, 7, 9, 16, 20, 21)
_ORIGIN_KEYS = (
    *("centre", "mars.origin", "mars.system", "mars.class", "mars.stream", "mars.type", "mars.expver"),
    *("satelliteNumber", "generatingProcessIdentifier", "typeOfGeneratingProcess", "subCentre", "paramId"),
)
_PRESSURE, _NO_SURFACE = 100, 255  # codes of a type of surface
_trait = functools.lru_cache(maxsize=4096)(Trait)  # thousands of variables share a few
_template_keys: dict[tuple[int, int], list[str]] = {}


def name_of(message: Any) -> str:
    name = message.get("cfVarName", "unknown")
    if name not in ("unknown", "undef", "~"):
        return name
    keys = ["discipline", "parameterCategory", "parameterNumber"]
    keys = keys if message["edition"] == 2 else ["table2Version", "indicatorOfParameter"]
    return "p" + "_".join(str(message.message_get(key, int)) for key in keys)


def level_of(message: Any) -> float:
    if message["edition"] == 2 and message.get("typeOfLevel") == "isobaricInhPa":
        return _surface(message, "First") or 0.0  # ecCodes' `level` is in whole hectopascals
    return message.message_get("level", float, 0.0)


def layer_end(message: Any) -> str:
    """The level at which a layer ends, or "" if the field is on a single surface."""
    if message["edition"] == 2:
        end = _surface(message, "Second")
    else:
        top, bottom = (message.message_get(key, float, None) for key in ("topLevel", "bottomLevel"))
        end = None if top == bottom else top if bottom == level_of(message) else bottom
    return "" if end is None else f"{end:g}"


def member_of(message: Any) -> int | None:
    of_all_members = message.get("marsType") in _ENSEMBLE_STATISTICS or any(
        eccodes.codes_is_defined(message.codes_id, key)
        for key in ("derivedForecast", "probabilityType", "percentileValue")
    )
    return None if of_all_members else message.get("number")


def field_traits(message: Any) -> list[Trait]:
    values = dict(_template_values(message)) if message["edition"] == 2 else {}
    if (process := message.message_get("typeOfGeneratingProcess", int, None)) in _OTHER_QUANTITIES:
        values["typeOfGeneratingProcess"] = str(process)
    if message.get("NV") and message.get("typeOfLevel") == "hybrid":  # level 90 of 91 is not level 90 of 137
        values["levels"] = str(message["NV"] // 2 - 1)
    if kind := message.get("marsType"):
        local = {"type": None if kind in _PLAIN_TYPES else kind}
        local |= {key: _text(message, f"mars.{key}") for key in _LOCAL_KEYS}
        local["number"] = _text(message, "mars.number") if kind in _ENSEMBLE_STATISTICS else None
        values |= {key: value for key, value in local.items() if value and (key, value) != ("number", "0")}
    return [_trait("field", key, value) for key, value in values.items()]


def origin_traits(message: Any, more_keys: Iterable[str]) -> list[Trait]:
    values = {key.removeprefix("mars."): _text(message, key) for key in (*_ORIGIN_KEYS, *more_keys)}
    return [_trait("origin", key, value) for key, value in values.items() if value]


def differing_keys(one: Any, other: Any) -> list[str]:
    """The keys of two messages' identification, local and product sections that differ, bar the axes'."""
    sections = (1, 2, 4) if one["edition"] == 2 else (1,)
    keys = [key for key in _coded_keys(one, sections) if not _OF_AN_AXIS.search(key)]
    keys = [key for key in keys if not re.search("^section|^padding|^reserved|ScaleFactor$", key)]
    return [key for key in keys if _text(one, key) != _text(other, key)]


def _template_values(message: Any) -> Iterator[tuple[str, str]]:
    template = message.message_get("productDefinitionTemplateNumber", int), message["section4Length"]
    if template not in _template_keys:
        keys = (key for key in _coded_keys(message, [4]) if not _OF_AN_AXIS.search(key))
        _template_keys[template] = [key for key in keys if not _NOT_OF_THE_FIELD.search(key)]
    for key in _template_keys[template]:
        if key.startswith("scaledValueOf"):  # 55e-8 and 550e-9 are one wavelength
            name = key.removeprefix("scaledValueOf")
            if (value := _scaled(message, name)) is not None:
                yield name[0].lower() + name[1:], f"{value:.10g}"
        elif not key.startswith("scaleFactorOf") and (text := _code(message, key)):
            yield key, text


def _coded_keys(message: Any, sections: Iterable[int]) -> list[str]:
    """The keys that are stored in these sections, and not worked out from others."""
    spans = [
        range(start := message.message_get(f"offsetSection{n}", int), start + length)
        for n in sections
        if (length := message.get(f"section{n}Length"))
    ]
    iterator = eccodes.codes_keys_iterator_new(message.codes_id)
    eccodes.codes_skip_computed(iterator)
    keys = []
    while eccodes.codes_keys_iterator_next(iterator):
        keys.append(eccodes.codes_keys_iterator_get_name(iterator))
    eccodes.codes_keys_iterator_delete(iterator)
    offsets = {key: eccodes.codes_get_offset(message.codes_id, key) for key in keys}
    return [key for key, offset in offsets.items() if any(offset in span for span in spans)]


def _code(message: Any, key: str) -> str:
    """A key as its number, which stays the same when ecCodes' tables change their words."""
    try:
        if eccodes.codes_get_size(message.codes_id, key) > 1:
            return _text(message, key)
        number = eccodes.codes_get_long(message.codes_id, key)
    except eccodes.KeyValueNotFoundError:
        return ""
    except eccodes.GribInternalError:  # it is text
        return _text(message, key)
    return "" if number == eccodes.CODES_MISSING_LONG else str(number)


def _text(message: Any, key: str) -> str:
    if not eccodes.codes_is_defined(message.codes_id, key):
        return ""
    if eccodes.codes_get_size(message.codes_id, key) > 1:
        return "+".join(map(str, eccodes.codes_get_array(message.codes_id, key)))
    return eccodes.codes_get_string(message.codes_id, key)


def _scaled(message: Any, name: str) -> float | None:
    value, factor = (
        _code(message, f"{key}Of{name}").partition("+")[0] for key in ("scaledValue", "scaleFactor")
    )
    return float(f"{value}e{-int(factor or 0)}") if value else None


def _surface(message: Any, which: str) -> float | None:
    kind = message.message_get(f"typeOf{which}FixedSurface", int, _NO_SURFACE)
    value = None if kind == _NO_SURFACE else _scaled(message, f"{which}FixedSurface")
    return value / 100 if value and kind == _PRESSURE else value


def hybrid_coefficients(message: Any) -> np.ndarray:
    """(half level, 2): a and b, from the top down. Empty if `pv` holds something else, as COSMO's does."""
    values = np.atleast_1d(message.get("pv", ())) if message.get("typeOfLevel") == "hybrid" else np.empty(0)
    is_hybrid = len(values) > 2 and len(values) % 2 == 0 and (values[len(values) // 2], values[-1]) == (0, 1)
    return values.reshape(2, -1).T if is_hybrid else np.empty((0, 2))


def model_levels(
    level_type: str, numbers: Sequence[float], coefficients: np.ndarray
) -> tuple[ModelLevel, ...]:
    """Return the formula of each model level, or () for other types of level.

    Level n lies midway between the half levels n - 1 and n.
    """
    if not level_type.startswith(("hybrid", "sigma", "generalVertical", "eta")):
        return ()
    middles = dict(enumerate(((coefficients[:-1] + coefficients[1:]) / 2).tolist(), 1))
    unknown = ModelLevel(is_half=level_type == "generalVertical")
    return tuple(ModelLevel("pressure", tuple(middles[int(n)])) if n in middles else unknown for n in numbers)
