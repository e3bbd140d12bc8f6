"""NOAA's MRMS radar mosaics: GRIB 2 with markers in place of a bitmap, which only MRMS's tables explain."""

_CENTRE, _DISCIPLINE, _PRECIPITATION = 161, 209, 6
_OTHER_MARKERS = (
    "MRMS's -999, no coverage, is read as missing. Some products also mark cells with -99, -3 or -1: "
    "`gridshard inspect` shows if this one does, and `fill_values` makes them missing."
)


def is_mrms(centre: int, discipline: int | None) -> bool:
    """Its mosaics are for whole minutes. The seconds in some of their times only say when they were made."""
    return (centre, discipline) == (_CENTRE, _DISCIPLINE)


def mrms_markers(centre: int, discipline: int, category: int) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Return the values that mark a field's cells as missing, and warnings. Other producers have neither."""
    if not is_mrms(centre, discipline):
        return (), ()
    if category == _PRECIPITATION:
        return (-999.0, -3.0, -1.0), ()
    return (-999.0,), (_OTHER_MARKERS,)  # in a reflectivity, -3 and -1 are values
