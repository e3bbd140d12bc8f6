"""Reading for the statistics pass without a search for fill values, which is a pass over every frame.

Most fields that have no missing cell in their first slab have none at all. The extremes of each frame are
measured anyway, and they show whether one may hold a fill value after all.
"""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from gridshard.sources.series import Series
from gridshard.sources.slabs import read_slabs, slabs

_LEAST_SLABS = 4  # with fewer, opening the files twice costs more than it saves


def slab_scale(series: Series) -> int:
    """The pass makes many small calls for each slab, so it takes larger ones where they cost little."""
    return 1 if series.chunking.working_bytes or series.chunking.remote else 2


class MayHoldFill(Exception):
    """The series has to be measured again, without hope."""


class HopefulReader:
    def __init__(self, series: Series, hopes: bool) -> None:
        self._series, self.slabs = series, list(slabs(series, slab_scale(series)))
        self._left_in: frozenset[float] = frozenset()
        # Every frame after the first slab has to be measured, and no chunk may be wanted by both readers.
        self._hopes = (
            hopes
            and len(self.slabs) >= _LEAST_SLABS
            and len(self.slabs[0][1]) == series.present.shape[1]
            and bool(series.present.all())
            and series.chunking.frames == 1
            and not series.chunking.remote
        )

    def read(self) -> Generator[np.ndarray, None, None]:
        """The values of each slab. Call `check` before any use is made of them but measuring."""
        unmasked, fills = self._series.with_fills_left_in() if self._hopes else (self._series, frozenset())
        with closing(read_slabs(self._series, self.slabs, 1)) as masked:
            yield (first := next(masked))
            is_complete = bool(fills) and np.isfinite(first).all()
            del first
            if not is_complete:
                yield from masked
                return
        self._left_in = fills
        yield from read_slabs(unmasked, self.slabs[1:], 1)

    def check(self, traces: np.ndarray) -> None:
        """Takes the traces of the slab that was read last."""
        if any(((traces["low"] <= fill) & (fill <= traces["high"])).any() for fill in self._left_in):
            raise MayHoldFill
