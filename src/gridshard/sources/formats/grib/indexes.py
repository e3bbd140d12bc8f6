"""The index beside a GRIB file on a server: ECMWF's `.index`, or NOAA's `.idx`."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from gridshard.remote.path import RemotePath
from gridshard.remote.server import ServerFailure
from gridshard.remote.urls import without_mark

# NOAA: `6.2:3400:d=2024062318:VGRD:10 m above ground:6 hour fcst:`, and perhaps a member or a probability.
_NOAA_LINE = re.compile(r"\d+(?:\.\d+)?:(\d{1,18}):d=[^:]*:([^:]*:[^:]*):([^:]*):?(.*)")
_ECMWF_TIMES = ("date", "time", "step", "hdate")
_STEPS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
# A bucket answers 401 or 403 for a missing object if the caller may not list it. So does a signed URL, which
# is valid only for the GRIB file itself.
_ABSENT = (401, 403)


class Line(NamedTuple):
    """What an index claims of one field."""

    offset: int  # of its message
    field: str  # all of the line but its times, as the index spells it
    period: (
        str  # its steps, with only the length left of their numbers: `6 hour acc fcst` for `6-12 hour ...`
    )


def fetch_index(file: RemotePath) -> list[Line]:
    """The lines in the order of their offsets. There are none if no index is there that can be read."""
    address, mark = without_mark(file.url)
    names = [f"{address}.idx", re.sub(r"\.[^./]*$", "", address) + ".index"]
    for name in names[::-1] if address.endswith("-fc.grib2") else names:  # ECMWF names its forecasts so
        try:
            with suppress(FileNotFoundError):
                if lines := parse_index(RemotePath(name + mark, file.access).read_bytes()):
                    return lines
        except ServerFailure as failure:
            if failure.status not in _ABSENT:
                raise
    return []


def parse_index(content: bytes) -> list[Line]:
    try:
        texts = filter(None, map(str.strip, content.decode().splitlines()))
        lines = [_ecmwf_line(text) if text.startswith("{") else _noaa_line(text) for text in texts]
    except (ValueError, RecursionError):  # such as an error page, or cfgrib's own `.idx`
        return []
    return sorted(lines, key=lambda line: line.offset)


def _ecmwf_line(text: str) -> Line:
    keys = json.loads(text)
    if not isinstance(offset := keys.get("_offset"), int) or offset < 0:
        raise ValueError(text)
    said = sorted(
        (key, str(value)) for key, value in keys.items() if key[:1] != "_" and key not in _ECMWF_TIMES
    )
    return Line(offset, " ".join(map("=".join, said)), _period(str(keys.get("step", ""))))


def _noaa_line(text: str) -> Line:
    if not (match := _NOAA_LINE.fullmatch(text)):
        raise ValueError(text)
    return Line(int(match[1]), f"{match[2]}:{match[4]}", _period(match[3]))


def _period(steps: str) -> str:
    return _STEPS.sub(lambda match: str(int(match[2] or match[1]) - int(match[1])), steps)
