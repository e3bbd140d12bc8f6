"""Which steps of which channels the files hold, without reading a value."""

import numpy as np

from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series
from gridshard.transforms.computed import Computed


def held_by_files(series: Series) -> np.ndarray:
    """(time, channel): whether the files hold all that it is made from."""
    if isinstance(series, FileSeries):
        held = np.zeros((len(series), len(series.channels)), bool)
        for own in series.slices:
            steps = np.arange(len(series)) if own.steps is None else own.steps
            held[np.ix_(steps, own.channels[own.channels >= 0])] = True
        return held
    assert isinstance(series, Computed)
    by_name: dict[str, np.ndarray] = {}
    for parent in series.parents:
        lacking = np.cumsum(np.pad(~held_by_files(parent.series), ((1, 0), (0, 0))), 0, np.int32)
        whole = lacking[parent.windows[:, 0]] == lacking[parent.windows[:, 1]]
        by_name |= {channel.name: whole[:, n] for n, channel in enumerate(parent.series.channels)}
    held = np.ones((len(series), len(series.channels)), bool)
    for n, key in enumerate(series.outputs):
        for name in series.ingredients[key]:
            held[:, n] &= by_name[name]
    return held
