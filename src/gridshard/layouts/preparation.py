"""A dataset's record of how its input was prepared.

It is used to write predictions and to prepare new files.
"""

import io
import re
from typing import Any

import numpy as np
from pydantic import Field

from gridshard.grids.grid import Grid, Place
from gridshard.quantities.periods import Span
from gridshard.records.entries import FileEntry, ManifestModel, load_array, load_bytes
from gridshard.remote.path import Location
from gridshard.sources.series import Channel

FILE_NAMES = re.compile(
    r"preparation/(statistics\.json|grid-\d+\.npz|[^/]+\.(constant|corners|fit-\d+)\.np[yz])"
)
STATISTICS = "preparation/statistics.json"
GRID_FILE_KEYS = ("coordinates", "array_files")  # a GridEntry's other keys are attributes of its Grid


class GridEntry(ManifestModel):
    """A Grid. Its arrays are in the .npz file `coordinates`, or each in an .npy file of `array_files`."""

    shape: tuple[int, int]
    coordinates: FileEntry | None = None
    array_files: dict[str, FileEntry] = Field(default_factory=dict)
    periodic: bool = False
    moving: bool = False
    projection: str = ""
    longitudes_from_zero: bool = False
    place: Place = ()
    cf_attributes: str = ""
    degrees_from_mapping: bool = False
    points: bool = False
    healpix_side: int = 0
    cosine_areas: bool = False
    columns_reversed: bool = False

    def load(self, folder: Location) -> Grid:
        keys: dict[str, Any] = {key: value for key, value in self if key not in GRID_FILE_KEYS}
        keys |= {key: load_array(folder, entry) for key, entry in self.array_files.items()}
        if self.coordinates:
            keys |= np.load(io.BytesIO(load_bytes(folder, self.coordinates)), allow_pickle=False)
        return Grid(**keys)


class SeriesEntry(ManifestModel):
    """A source, either as its files have it or after its transforms."""

    channels: list[Channel]
    grid: GridEntry
    calendar: str | None
    step: int | None  # in seconds
    even: bool  # all steps are that long, which months are not
    span: Span | None = None
    last_time: int = 0
    members: int = 1
    member_labels: tuple[int | float | str, ...] = ()
    constant: bool = False
    values: FileEntry | None = None  # those of a constant's files


class LearnedEntry(ManifestModel):
    grid: GridEntry
    file: FileEntry | None = None
    dates: tuple[int, ...] = ()
    signs: dict[str, int] = Field(default_factory=dict)
    exceptions: dict[str, FileEntry] = Field(default_factory=dict)  # more weights, by their method


class Preparation(ManifestModel):
    sources: dict[str, SeriesEntry]  # those that the fields read
    files: dict[str, SeriesEntry]  # the sources with files that those are made from, before their transforms
    learned: dict[str, dict[int, LearnedEntry]] = Field(default_factory=dict)  # by source and transform
    statistics: FileEntry | None  # by source and channel, as far as the normalization needed them
    fitted_on: dict[str, str]  # per source, as in its moments.json
    # From release 1.1: transforms treat directions and classes as plain numbers.
    took_plain_numbers: bool = False
    # Why it has only `sources`, if so. It ends a sentence about the dataset: "was built by release 1.0, ...".
    why_incomplete: str = ""
