"""List each message's name and time, with gridshard or with ecCodes. Print the seconds and the count."""

import json
import sys
import time

import eccodes

from gridshard.config.source import Source
from gridshard.sources.files.scan import scan_source
from gridshard.sources.formats import format_named


def with_gridshard(paths: list[str]) -> int:
    headers = scan_source(Source(files=paths))
    return sum(variable.stored.size("time") for header in headers for variable in header.variables)


def with_eccodes(paths: list[str]) -> int:
    listed = set()
    for path in paths:
        with open(path, "rb") as file:
            while handle := eccodes.codes_grib_new_from_file(file):
                listed.add(tuple(eccodes.codes_get(handle, key) for key in ("shortName", "date", "time")))
                eccodes.codes_release(handle)
    return len(listed)


if __name__ == "__main__":
    format_named("grib")
    start = time.perf_counter()
    count = {"gridshard": with_gridshard, "eccodes": with_eccodes}[sys.argv[1]](sys.argv[2:])
    print(json.dumps([time.perf_counter() - start, count]))
