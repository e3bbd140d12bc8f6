"""`gridshard.open_source`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray

from gridshard.config.chains import check_chains, needed_sources
from gridshard.config.load import load_config, validate
from gridshard.config.root import ConfigToRead
from gridshard.config.source import Source
from gridshard.errors import about
from gridshard.sampling.sources import SourceBuilder, subject_of
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.view import as_data_array

_UNNAMED = ""


def open_view(keys: Mapping[str, Any], config: str | os.PathLike[str] | None) -> xarray.DataArray:
    """Without a config there are no other sources, and all steps are train."""
    whole = load_config(Path(config), model=ConfigToRead) if config else None
    sources = {**(whole.sources if whole else {}), _UNNAMED: validate(Source, dict(keys))}
    check_chains(sources)
    files = {}
    for name in (name for name in needed_sources(sources, [_UNNAMED]) if sources[name].files):
        with about(subject_of(name)):
            files[name] = merge_headers(scan_source(sources[name]), sources[name])
    builder = SourceBuilder(sources, whole.splits if whole else {"train": 1.0}, files)
    access = {pattern: access for name in files for pattern, access in sources[name].access.items()}
    return as_data_array(builder.build(_UNNAMED).series, access)
