"""Telling model levels from fixed ones, and reading their formula from CF's, CAM's or ROMS's terms."""

import re
from collections.abc import Callable

import numpy as np

from gridshard.quantities.levels import Form, ModelLevel
from gridshard.quantities.units import same_units
from gridshard.sources.conventions.values import values_of
from gridshard.sources.files.header import Array

# CAM labels its model levels in hPa, and so does GFDL with its "ref full pressure level".
_MODEL_WORDS = re.compile(
    r"hybrid|sigma|model.?level|generalized|s.coordinate|ref (full|half)|bottom_top"
    r"|^(s_rho|s_w|pfull|phalf|siglay|siglev|(half|full)_levels) ",
    re.IGNORECASE,
)
_HALF_LEVELS = ("bottom_top_stag", "s_w", "ilev", "phalf", "siglev", "half_levels")
_FORMULA_CARRIERS = ("level_height", "level_pressure", "atmosphere_hybrid_height_coordinate")
_REFERENCE_PRESSURE = 100_000.0  # in Pa: CAM's, if a file lacks its P0
_LARGEST_FRACTION = 1.5  # a coefficient `a` below this is a fraction of P0, and a larger one is in Pa


def model_levels(
    dim: str | None, coordinate: Array | None, size: int, named: Callable[[str], Array | None]
) -> tuple[ModelLevel, ...]:
    """Return a ModelLevel per level, or () if the levels are fixed, such as pressures.

    `named` finds another array of the file by its name.
    """
    name = dim or (coordinate.name if coordinate else "")
    # iris numbers the levels, and writes their formula on a second coordinate.
    carriers = (array for array in map(named, _FORMULA_CARRIERS) if array and array.dims == (dim,))
    carrier = next(
        (array for array in (coordinate, *carriers) if array and array.text("formula_terms")), None
    )
    words = [coordinate.text(key) for key in ("standard_name", "long_name", "units")] if coordinate else [""]
    stated = dict(re.findall(r"(\w+):\s*(\S+)", carrier.text("formula_terms"))) if carrier else {}
    names = stated or _customary_terms(name, named)
    if not names and not _MODEL_WORDS.search(" ".join([name, *words])):
        return ()
    is_half = name in _HALF_LEVELS
    try:
        form, columns, fields = _formula(words[0], _Terms(names, named, dim, coordinate, size))
    except LookupError:  # as when a subset of the variables has left the terms behind
        return (ModelLevel(is_half=is_half),) * size
    rows = np.column_stack([np.broadcast_to(column, size) for column in columns]).tolist()
    return tuple(ModelLevel(form, tuple(row), fields, is_half) for row in rows)


def _customary_terms(dim: str, named: Callable[[str], Array | None]) -> dict[str, str]:
    for a, b in ("hyam", "hybm"), ("hyai", "hybi"):
        if (array := named(a)) and dim in array.dims:
            return {"a": a, "b": b, "p0": "P0"}
    if dim in ("s_rho", "s_w"):
        stretch = "Cs_r" if dim == "s_rho" else "Cs_w"
        return {"s": dim, "C": stretch, "eta": "zeta", "depth": "h", "depth_c": "hc", "version": "Vtransform"}
    return {}


class _Terms:
    """The terms of a formula, by CF's keys. One that is absent or unusable raises a LookupError."""

    def __init__(
        self,
        names: dict[str, str],
        named: Callable[[str], Array | None],
        dim: str | None,
        coordinate: Array | None,
        size: int,
    ) -> None:
        self.names, self._dim, self._coordinate, self._size = names, dim, coordinate, size
        self.arrays = {key: array for key, name in names.items() if (array := named(name))}

    def __getitem__(self, key: str) -> np.ndarray:
        """A value for each level, or one for all. Pressures are in Pa."""
        array = self.arrays[key]
        if len(array.dims) > 2 or array.dtype.kind not in "iuf":
            raise LookupError
        values = values_of(array).astype(np.float64)
        if self._dim in array.dims:
            values = np.moveaxis(values, array.dims.index(self._dim), -1).reshape(-1, self._size)
        elif values.ndim == 1 and np.ptp(values) and self._coordinate:
            # cdo keeps all of a model's coefficients, and labels its levels by their numbers.
            numbers = values_of(self._coordinate).ravel()
            if (numbers % 1).any() or numbers.min() < 1:
                raise LookupError
            values = values[numbers.astype(np.intp) - 1][None]
        else:
            values = values.reshape(-1, 1)
        if (values != values[0]).any() or not np.isfinite(
            values
        ).all():  # joined files repeat it at each step
            raise LookupError
        return values[0] * (100 if same_units(array.text("units"), "hPa") else 1)


def _formula(standard_name: str, terms: _Terms) -> tuple[Form, list[np.ndarray | float], tuple[str, ...]]:
    """The form, its terms, and the names of its fields."""
    names = terms.names
    if "orog" in names:
        return "height", [terms["a"], terms["b"]], (names["orog"],)
    if "eta" in names:
        fields = names["eta"], names["depth"]
        if standard_name == "ocean_sigma_coordinate":
            return "ocean_g2", [terms["sigma"], terms["sigma"], 0.0], fields
        version = f"{terms['version'][0]:.0f}" if "version" in terms.arrays else standard_name[-1:]
        forms: dict[str, Form] = {"1": "ocean_g1", "2": "ocean_g2"}
        return forms[version], [terms["s"], terms["C"], terms["depth_c"]], fields
    if "sigma" in names:
        top = terms["ptop"] if "ptop" in names else 0.0
        a, b = top * (1 - terms["sigma"]), terms["sigma"]
    elif "ap" in names:
        a, b = terms["ap"], terms["b"]
    else:
        a, b = terms["a"], terms["b"]
        if a.max() < _LARGEST_FRACTION:
            a = a * (terms["p0"] if "p0" in terms.arrays else _REFERENCE_PRESSURE)
    return "pressure", [a, b], (names["ps"],) if "ps" in names else ()
