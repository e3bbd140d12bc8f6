"""GRIB 1 and 2, from local files and from URLs.

A scan notes which bytes hold each field, and a job reads only those of its own fields. gridshard finds the
messages itself, since ecCodes reads all of a message to find the next, and only from a local file. ecCodes
says what each field is.
"""

from gridshard.sources.formats.grib.reader import GribFile as open_file
from gridshard.sources.formats.grib.scanning import scan

__all__ = ["open_file", "scan"]
