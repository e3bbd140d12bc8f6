"""Model levels follow the ground or the sea floor, so where they lie differs from cell to cell."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridshard.quantities.conversion import conversion
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import parsed, same_dimension, same_units

Form = Literal["pressure", "height", "ocean_g1", "ocean_g2", "unknown"]
LOG_SURFACE_PRESSURE = ("lnsp", "lsp", "lnps")
_SURFACE_PRESSURE = ("sp", "ps", "aps", "psfc", "pressfc")
_UNITS_OF_GRIB_LEVELS = {"heightAboveGround": "m", "heightAboveSea": "m", "depthBelowSea": "m", "theta": "K"}
_KINDS = {"pressure": "hybrid or sigma", "height": "hybrid height"}


@dataclass(frozen=True)
class ModelLevel:
    """One level, with the formula that the files give for it.

    `pressure` and `height` have the terms a and b, and give `a + b * field`: in Pa from the surface pressure,
    or in m from the orography. CF's ocean s-coordinates have the terms s, C and the critical depth, and give
    the depth in m from the fields of sea level and sea floor.
    """

    form: Form = "unknown"
    terms: tuple[float, ...] = ()
    fields: tuple[str, ...] = ()  # the names of their variables
    is_half: bool = False  # it lies between the model's layers, and not in the middle of one

    @property
    def units(self) -> str:
        return {"pressure": "Pa", "unknown": ""}.get(self.form, "m")

    @property
    def is_linear(self) -> bool:
        return self.form in ("pressure", "height")

    @property
    def kind(self) -> str:
        return _KINDS.get(self.form, "ocean sigma")

    def position(self, fields: Sequence[np.ndarray]) -> np.ndarray:
        """Its pressure, height or depth in each cell."""
        if self.is_linear:
            return self.terms[0] + self.terms[1] * fields[0]
        (s, stretch, critical), (sea_level, floor) = self.terms, fields
        if self.form == "ocean_g1":
            at_rest = critical * s + (floor - critical) * stretch
            return -(at_rest + sea_level * (1 + at_rest / floor))
        return -(sea_level + (sea_level + floor) * (critical * s + floor * stretch) / (critical + floor))

    def contradicts(self, other: "ModelLevel") -> bool:
        """Whether they are different levels, and not just one that was rounded in two ways."""
        if "unknown" in (self.form, other.form):
            return False
        return self.form != other.form or not np.allclose(self.terms, other.terms, rtol=1e-4, atol=1e-6)

    def fields_among(self, variables: dict[str, Quantity]) -> list[str | None]:
        """The variable that holds each of its fields, or None where there is none."""
        if self.form != "pressure":
            return [name if name in variables else None for name in self.fields]
        # GRIB names no field, and cdo names `aps` whatever the file holds.
        by_name = {name.rpartition("/")[2].lower(): name for name in variables}
        choices = [
            *(name for name in self.fields if name in variables),
            *(by_name.get(name) for name in (*LOG_SURFACE_PRESSURE, *_SURFACE_PRESSURE)),
            *(
                name
                for name, quantity in variables.items()
                if quantity.standard_name == "surface_air_pressure"
            ),
        ]
        return [next(filter(None, choices), None)]


def is_log_of_pressure(variable: str) -> bool:
    return variable.rpartition("/")[2].lower() in LOG_SURFACE_PRESSURE


def level_measure(level_units: str) -> str:
    """The units of fixed levels. GRIB's levels have the name of their type instead."""
    return _UNITS_OF_GRIB_LEVELS.get(level_units, level_units)


@functools.cache
def level_scale(units: str, other_units: str) -> float:
    """The factor from a level in some units to the same in others: 0.01 from Pa to hPa. 1 if none exists."""
    units, other_units = level_measure(units), level_measure(other_units)
    if same_units(units, other_units) or not (same_dimension(units, other_units) and parsed(units)):
        return 1.0
    return conversion(Quantity(units), other_units, "level", None).scale
