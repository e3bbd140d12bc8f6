"""NOAA's MRMS radar mosaics: GRIB 2 with markers in place of a bitmap, which only MRMS's tables explain."""

_CENTRE, _DISCIPLINE, _PRECIPITATION = 161, 209, 6


def is_mrms(centre: int, discipline: int | None) -> bool:
    """Whether a GRIB message is from MRMS.

    MRMS's mosaics are valid at whole minutes. The seconds in some of their times only say when they were
    made.
    """
    return (centre, discipline) == (_CENTRE, _DISCIPLINE)


def mrms_markers(centre: int, discipline: int, category: int) -> tuple[float, ...]:
    """The values that mark a field's cells as missing. In a reflectivity, -3 and -1 are values."""
    if not is_mrms(centre, discipline):
        return ()
    return (-999.0, -3.0, -1.0) if category == _PRECIPITATION else (-999.0,)
