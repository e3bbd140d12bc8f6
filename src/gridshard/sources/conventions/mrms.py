"""NOAA's MRMS radar mosaics: GRIB 2 with markers in place of a bitmap, which only MRMS's tables explain."""

_CENTRE, _DISCIPLINE, _PRECIPITATION = 161, 209, 6
_OTHER_MARKERS = (
    "MRMS's -999, no coverage, is read as missing. Some products also mark cells with -99, -3 or -1: "
    "`gridshard inspect` shows if this one does, and `fill_values` makes them missing."
)


def mrms_markers(centre: int, discipline: int, category: int) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Return the values that mark a field's cells as missing, and warnings. Other producers have neither."""
    if (centre, discipline) != (_CENTRE, _DISCIPLINE):
        return (), ()
    if category == _PRECIPITATION:
        return (-999.0, -3.0, -1.0), ()
    return (-999.0,), (_OTHER_MARKERS,)  # in a reflectivity, -3 and -1 are values
