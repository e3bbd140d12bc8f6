"""A dataset's small files, checked against the manifest as they are read."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError


def load_bytes(folder: Path, entry: Mapping[str, Any]) -> bytes:
    path = folder / entry["file"]
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise GridshardError(f"{path} is damaged or missing. Delete it and run the workflow again.")
    return content


def load_array(folder: Path, entry: Mapping[str, Any]) -> np.ndarray:
    return np.load(io.BytesIO(load_bytes(folder, entry)), allow_pickle=False)
