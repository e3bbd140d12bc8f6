"""The list of a dataset's input files. A long list is stored in its own file, beside the manifest.

Every loader reads the manifest, and a million files would make that a hundred megabytes.
"""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gridshard.layouts.manifest import InputFile, Provenance
from gridshard.records.entries import damaged, write_file
from gridshard.sources.stamp import FileStamp

INPUT_LIST = "index/inputs.json.gz"
MOST_IN_THE_MANIFEST = 1000  # files of one source


def describe_inputs(inputs: Mapping[str, Sequence[FileStamp]], staging: Path) -> dict[str, Any]:
    """The keys of the provenance that list these files, which are given by source."""
    keys: dict[str, Any] = {
        "inputs": {
            source: [InputFile(**_entry(file)) for file in files[:MOST_IN_THE_MANIFEST]]
            for source, files in inputs.items()
        }
    }
    if any(len(files) > MOST_IN_THE_MANIFEST for files in inputs.values()):
        text = json.dumps({source: list(map(_entry, files)) for source, files in inputs.items()})
        keys["all_inputs"] = write_file(staging, INPUT_LIST, gzip.compress(text.encode(), 1, mtime=0))
    return keys


def listed_inputs(folder: Path, provenance: Provenance) -> dict[str, list[FileStamp]]:
    """All the files that the dataset in this folder was made from, by source."""
    listed = provenance.model_dump(include={"inputs"})["inputs"]
    if provenance.all_inputs:
        try:
            listed = json.loads(gzip.decompress((folder / provenance.all_inputs.file).read_bytes()))
        except (OSError, EOFError, zlib.error):
            raise damaged(folder / provenance.all_inputs.file, "it cannot be unpacked") from None
    return {
        source: [FileStamp(file["path"], file["bytes"], file["modified_ns"]) for file in files]
        for source, files in listed.items()
    }


def _entry(file: FileStamp) -> dict[str, Any]:
    return {"path": file.path, "bytes": file.size, "modified_ns": file.modified}
