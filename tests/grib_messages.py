"""GRIB messages for the tests, as ecCodes writes them."""

import tempfile

import eccodes
import numpy as np

SMALL_GRID = {
    "Nj": 3,
    "Ni": 4,
    "latitudeOfFirstGridPointInDegrees": 2,
    "latitudeOfLastGridPointInDegrees": 0,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 3,
    "iDirectionIncrementInDegrees": 1,
    "jDirectionIncrementInDegrees": 1,
}


def encode(keys, values, sample="regular_ll_sfc_grib2", packing=None):
    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in ({"dataDate": 20210301, "dataTime": 0, "bitsPerValue": 16} | keys).items():
        (eccodes.codes_set_array if np.ndim(value) else eccodes.codes_set)(handle, key, value)
    eccodes.codes_set_values(handle, np.ravel(values).astype("f8"))
    if packing:
        eccodes.codes_set(handle, "packingType", packing)
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def eccodes_degrees(message, shape):
    handle = eccodes.codes_new_from_message(message)
    found = [eccodes.codes_get_array(handle, key).reshape(shape) for key in ("latitudes", "longitudes")]
    eccodes.codes_release(handle)
    return found


def projected(template, **keys):
    return {"gridDefinitionTemplateNumber": template, "shapeOfTheEarth": 6} | keys


KM_80 = {"DxInMetres": 80_000, "DyInMetres": 60_000}
GAUSSIAN_LATITUDES = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(64)[0]))
GRIDS = {
    "regular_ll": {"iDirectionIncrementInDegrees": 2, "jDirectionIncrementInDegrees": 1},
    "rotated_ll": {
        "gridDefinitionTemplateNumber": 1,
        "iDirectionIncrementInDegrees": 2,
        "jDirectionIncrementInDegrees": 1,
        "latitudeOfSouthernPoleInDegrees": -40,
        "longitudeOfSouthernPoleInDegrees": 10,
    },
    "regular_gg": {"gridDefinitionTemplateNumber": 40, "N": 32, "iDirectionIncrementInDegrees": 2},
    "lambert": projected(30, LaDInDegrees=35, Latin1InDegrees=30, Latin2InDegrees=50, LoVInDegrees=20)
    | KM_80,
    "polar_stereographic": projected(20, LaDInDegrees=60, orientationOfTheGridInDegrees=350) | KM_80,
    "mercator": projected(10, LaDInDegrees=20, DiInMetres=80_000, DjInMetres=60_000),
}


def product(template, category=0, code=0, **keys):
    parameter = {"parameterCategory": category, "parameterNumber": code}
    return {"productDefinitionTemplateNumber": template} | parameter | keys


def in_one_message(*messages, from_section=4):
    """Each later field repeats only the sections from this one on, as NOAA stores v after u."""
    multi = eccodes.codes_grib_multi_new()
    try:
        for message in messages:
            handle = eccodes.codes_new_from_message(message)
            eccodes.codes_grib_multi_append(handle, from_section, multi)
            eccodes.codes_release(handle)
        with tempfile.TemporaryFile() as file:
            eccodes.codes_grib_multi_write(multi, file)
            file.seek(0)
            return file.read()
    finally:
        eccodes.codes_grib_multi_release(multi)
        eccodes.codes_grib_multi_support_off()


def eccodes_values(message):
    """In float64, with NaN where the message has no value."""
    handle = eccodes.codes_new_from_message(message)
    eccodes.codes_set(handle, "missingValue", 1e300)
    values = eccodes.codes_get_values(handle)
    eccodes.codes_release(handle)
    return np.where(values == 1e300, np.nan, values)


def surface(which, kind, value, factor=0):
    names = (f"{key}Of{which}FixedSurface" for key in ("type", "scaleFactor", "scaledValue"))
    return dict(zip(names, (kind, factor, value), strict=True))
