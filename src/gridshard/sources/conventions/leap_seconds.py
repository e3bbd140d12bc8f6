"""CF's `utc` calendar, whose numbers count leap seconds."""

import numpy as np

# The months that began just after a leap second, from the IERS's Bulletin C.
_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 1983-07 1985-07 "
    "1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 "
    "2017-01"
)
_LEAPS = np.array(_MONTHS.split(), "datetime64[s]").astype(np.int64)


def without_leap_seconds(seconds: np.ndarray, origin: float) -> np.ndarray:
    """Turn times that were counted from `origin` with leap seconds into what a UTC clock showed."""
    if not (seconds % 60).any():
        return seconds  # all times are on whole minutes, so the writer counted no leap seconds
    before = np.searchsorted(_LEAPS, origin, side="right")
    counted_leaps = _LEAPS + np.arange(len(_LEAPS)) - before
    return seconds - (np.searchsorted(counted_leaps, seconds, side="right") - before)
