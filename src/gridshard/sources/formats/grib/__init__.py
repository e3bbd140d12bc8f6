"""GRIB 1 and 2, through cfgrib's message layer.

cfgrib's datasets would index the whole file again in every job, or write an index beside it. Here the
scan notes where each message starts, and a job reads only its own.
"""

from gridshard.sources.formats.grib.reader import GribFile as open_file
from gridshard.sources.formats.grib.scanning import scan

__all__ = ["open_file", "scan"]
