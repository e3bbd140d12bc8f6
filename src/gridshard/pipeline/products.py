"""Files that a job writes beside its result, and that may be moved into a dataset later."""

import os
from pathlib import Path
from typing import Any

from gridshard.files import read_json
from gridshard.pipeline.work import Work


def product(work: Work, *places: Path) -> dict[str, Any]:
    """For a job's result: a file that it wrote at the first place, and that may be moved to the next."""
    status = next((place for place in places if place.exists()), places[0]).stat()
    relative = [os.path.relpath(place, work.output) for place in places]
    return {"places": relative, "size": status.st_size, "modified": status.st_mtime_ns}


def find_product(work: Work, made: dict[str, Any]) -> Path | None:
    for n, place in enumerate(made["places"]):
        try:
            status = (work.output / place).stat()
        except OSError:
            continue
        # The first place is named by the job's key. Any other may by now hold another job's file.
        if status.st_size == made["size"] and (n == 0 or status.st_mtime_ns == made["modified"]):
            return work.output / place
    return None


def products_hold(work: Work, receipt: Path) -> bool:
    try:
        return all(find_product(work, made) for made in read_json(receipt)["products"])
    except (OSError, ValueError):
        return False
