"""Whether a catalog still describes the config, the code and the input."""

from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

from gridshard.config.root import Config
from gridshard.digest import code_digest, digest
from gridshard.errors import GridshardError, about
from gridshard.files import read_json
from gridshard.pipeline.specs import VERSIONS
from gridshard.pipeline.work import Work
from gridshard.sources.stamp import FileStamp, find_files, stamp


def used_sources(config: Config) -> list[str]:
    read = {source for dataset in config.datasets for source in config.sources_of(dataset)}
    return [name for name, source in config.sources.items() if name in read or source.statistics]


def fingerprint(config: Config) -> str:
    """Take it before the scan: a file that changes in between then shows as changed."""
    files = []
    for name in used_sources(config):
        with about(f"source '{name}'"):
            files.append([stamp(path) for path in find_files(config.sources[name].files)])
    return digest([code_digest(), VERSIONS, config, files])


def describe_inputs(taken: str, others: Iterable[FileStamp]) -> dict[str, Any]:
    """`others` are read but not matched by `files`: given constants, and the parts of virtual datasets."""
    return {"fingerprint": taken, "watched": [astuple(each) for each in dict.fromkeys(others)]}


def catalog_is_current(work: Work, config: Config) -> bool:
    try:
        catalog = read_json(work.catalog)
        return (
            catalog["fingerprint"] == fingerprint(config)
            and all(stamp(each[0]) == FileStamp(*each) for each in catalog["watched"])
            and all(work.spec(job).exists() for job in catalog["jobs"])
        )
    except (OSError, ValueError, LookupError, GridshardError):
        return False
