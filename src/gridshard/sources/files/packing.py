"""Unpacking stored numbers into physical float32, with NaN where a value is missing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gridshard.errors import GridshardError

# netCDF's default fill values, which it leaves in cells that were never written. Bytes have none here, since
# all 256 values may be data.
_DEFAULT_FILL = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


@dataclass(frozen=True)
class Packing:
    dtype: str = "f8"  # of the stored numbers, with the sign that `_Unsigned` gives them
    fills: tuple[float, ...] = ()  # `fills`, `low` and `high` apply to the values as stored
    low: float | None = None
    high: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    undetected: tuple[float, float] | None = None  # a radar's marker of no echo, and the value it stands for
    whole: bool = False  # the values are classes, and are rounded to whole numbers

    def converted(self, scale: float, offset: float) -> Self:
        """The packing that gives `x * scale + offset` where this one gives `x`, with no more rounding."""
        undetected = self.undetected and (self.undetected[0], self.undetected[1] * scale + offset)
        return replace(
            self, scale=self.scale * scale, offset=self.offset * scale + offset, undetected=undetected
        )


def read_packing(attrs: Mapping[str, Any], dtype: np.dtype, netcdf: bool) -> tuple[Packing, list[str]]:
    """A variable's packing, and warnings about attributes that were ignored."""
    scale, offset = _single_number(attrs, "scale_factor", 1.0), _single_number(attrs, "add_offset", 0.0)
    if scale == 0 and "add_offset" not in attrs:
        raise GridshardError("its scale_factor is 0, which would erase it. Correct the attribute.")
    packed = (scale, offset) != (1, 0)
    declared = _declared_type(dtype, str(attrs.get("_Unsigned", "")).lower())
    resigned = declared.kind != dtype.kind
    fills = [*numbers(attrs, "_FillValue"), *numbers(attrs, "missing_value")]
    # Float64 values may hold the marker -999.9 with more digits than a float32 attribute has.
    if (markers := np.ravel(attrs.get("missing_value", ()))).dtype == "f4" and dtype.itemsize == 8:
        fills += [float(str(marker)) for marker in markers]
    # Unsigned data that is declared signed has no default fill, since that would read as -1.
    has_default = (netcdf or dtype.kind == "f") and (dtype.kind, declared.kind) != ("u", "i")
    if "_FillValue" not in attrs and has_default and dtype.str[1:] in _DEFAULT_FILL:
        fills.append(_DEFAULT_FILL[dtype.str[1:]])
    stored = (_as_stored(fill, declared, resigned) for fill in fills)

    bounds: dict[str, float | None] = {}
    notes = []
    for key, ends in {"valid_min": ["low"], "valid_max": ["high"], "valid_range": ["low", "high"]}.items():
        values = numbers(attrs, key)
        fitting = [_as_stored(value, declared, resigned) for value in values]
        # A float range on packed integers is in physical units, whatever CF says.
        physical = packed and dtype.kind in "iu" and any(isinstance(value, float) for value in values)
        if len(values) == len(ends) and None not in fitting and not physical:
            bounds |= zip(ends, fitting, strict=True)
        elif values and not physical and dtype.kind != "f":
            notes.append(f"its {key} {values} does not fit its type, {dtype.name}, and is ignored.")
    low, high = bounds.get("low"), bounds.get("high")
    if low is not None and high is not None and low >= high:
        low = high = None
    kept = tuple(dict.fromkeys(fill for fill in stored if fill is not None))
    return Packing(declared.str[1:], kept, low, high, scale, offset), notes


def with_fills(packing: Packing, markers: Iterable[float]) -> Packing:
    """Add values that mark missing cells, as stored. Those that the stored type cannot hold are left out."""
    stored = (_as_stored(marker, np.dtype(packing.dtype), either_sign=False) for marker in markers)
    return replace(
        packing, fills=tuple(dict.fromkeys([*packing.fills, *(n for n in stored if n is not None)]))
    )


def can_hold(packing: Packing, value: float) -> bool:
    return _as_stored(value, np.dtype(packing.dtype), either_sign=False) is not None


def as_declared(raw: np.ndarray, packing: Packing) -> np.ndarray:
    """View integers with the sign that `_Unsigned` gives them."""
    kind = packing.dtype[0]
    return (
        raw.view(raw.dtype.str.replace(raw.dtype.kind, kind)) if {raw.dtype.kind, kind} == {"i", "u"} else raw
    )


def _declared_type(dtype: np.dtype, unsigned: str) -> np.dtype:
    kind = "u" if "true" in unsigned else "i" if "false" in unsigned else dtype.kind
    return np.dtype(f"{kind}{dtype.itemsize}") if dtype.kind in "iu" else dtype


def unpack(raw: np.ndarray, packing: Packing) -> np.ndarray:
    """Convert stored values to physical float32, with NaN where they are missing.

    The result may reuse `raw`'s memory. If `raw` is masked, its mask marks cells that the file never stored.
    """
    masks = [np.ma.getmaskarray(raw)] if np.ma.isMaskedArray(raw) else []
    raw = as_declared(np.ma.getdata(raw), packing)
    undetected = None
    if packing.undetected:
        marker, no_echo = packing.undetected
        single = raw.astype(np.float32, copy=False)  # a marker and the values may differ in precision
        undetected = np.isnan(single) if np.isnan(marker) else single == np.float32(marker)
    masks += [raw == fill for fill in packing.fills if _may_hold(raw, fill)]
    masks += [] if packing.low is None else [raw < packing.low]
    masks += [] if packing.high is None else [raw > packing.high]
    with np.errstate(over="ignore", invalid="ignore"):  # what float32 cannot hold becomes missing
        if (packing.scale, packing.offset) != (1, 0):
            raw = np.multiply(raw, packing.scale, dtype=np.float64)
            raw += packing.offset
        values = raw.astype(np.float32, copy=not raw.flags.writeable)
    if packing.whole:
        np.rint(values, out=values)
    if undetected is not None:
        values[undetected] = no_echo
    for mask in masks:
        if mask.any():
            values[mask] = np.nan
    return values


def _may_hold(raw: np.ndarray, fill: float) -> bool:
    """Whether `raw` could hold the fill value, going by its maximum or minimum.

    A fill value usually lies beyond all the data, and finding one extreme is faster than making a mask.
    """
    return not raw.size or not (raw.max() < fill if fill > 0 else raw.min() > fill)


def numbers(attrs: Mapping[str, Any], key: str) -> list[float]:
    if key not in attrs:
        return []
    values = np.ravel(attrs[key])
    if values.dtype.kind in "iuf":
        return values.tolist()
    try:  # some writers store numbers as text
        return [
            float(word.rstrip("fbsUB"))
            for text in values.astype(str)
            for word in text.replace(",", " ").split()
        ]
    except ValueError:
        return []


def _single_number(attrs: Mapping[str, Any], key: str, default: float) -> float:
    values = numbers(attrs, key)
    if key in attrs and (len(values) != 1 or not np.isfinite(values[0])):
        raise GridshardError(f"its {key}, {attrs[key]!r}, is not one number. Correct the attribute.")
    return float(values[0]) if values else default


def _as_stored(value: float, dtype: np.dtype, either_sign: bool) -> float | None:
    """`value` as the file would hold it, or None if it cannot. With `either_sign`, a byte's -1 is 255."""
    if not np.isfinite(float(value)):
        return None
    if dtype.kind == "f":
        return float(dtype.type(value)) if abs(value) <= float(np.finfo(dtype).max) else None
    if dtype.kind == "b" or value != int(value):
        return None
    info = np.iinfo(dtype)
    if either_sign and -(2 ** (info.bits - 1)) <= value < 2**info.bits:
        return (int(value) - info.min) % 2**info.bits + info.min
    return int(value) if info.min <= value <= info.max else None
