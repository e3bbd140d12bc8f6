"""The calendar of a batch's `time`, which need not be that of the dataset or preprocessor that is asked.

The same seconds since 1970 are 2095 in a 360-day calendar and 2093 in the real one. So the batches of a model
calendar say so, in the feature `time_calendar`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.predictions.tensors import integers_of

CALENDAR = "time_calendar"
MODEL_CALENDARS = ("noleap", "all_leap", "360_day")
CALENDARS = (None, "standard", "proleptic_gregorian", "julian", *MODEL_CALENDARS)  # the feature is a position


def calendar_of(batch: Mapping[str, Any], own: str | None) -> str | None:
    if CALENDAR in batch:
        if len(numbers := np.unique(integers_of(batch, CALENDAR))) != 1:
            raise GridshardError(
                f"the batch has samples of several calendars. Split it by `batch['{CALENDAR}']`, and pass "
                "one part at a time."
            )
        return CALENDARS[numbers[0]]
    if own in MODEL_CALENDARS:
        raise GridshardError(
            f"the batch has no '{CALENDAR}', so its `time` may be real dates, and not dates of this "
            f"dataset's {own} calendar. Pass the whole batch, as the loader gave it, to the dataset that it "
            "came from."
        )
    return own
