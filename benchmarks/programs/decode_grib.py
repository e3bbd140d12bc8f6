"""The least that any reader of GRIB needs: ecCodes decodes each message of each file, on all cores."""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import eccodes


def count_values(path: str) -> int:
    count = 0
    with open(path, "rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            count += eccodes.codes_get_values(handle).size
            eccodes.codes_release(handle)
    return count


if __name__ == "__main__":
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        print(json.dumps(sum(pool.map(count_values, sys.argv[1:]))))
