"""What the warm process imports and prepares once, so that each job need not. It only saves time."""

import importlib
from typing import get_args

from pydantic import BaseModel

from gridshard.config.datasets import AnyKind
from gridshard.config.normalize import Normalize
from gridshard.config.root import Config
from gridshard.config.source import Source
from gridshard.digest import code_digest
from gridshard.layouts.describe import library_versions
from gridshard.layouts.manifest import Manifest
from gridshard.predictions.metadata import Description
from gridshard.report.figures import templates

_MODULES = [
    "gridshard.layouts.memmap",
    "gridshard.layouts.tfrecord",
    "gridshard.pipeline.build",
    "gridshard.pipeline.targets.report",
    "gridshard.report.page",
    "gridshard.runner.scripts",
    "gridshard.sources.files.reader",
    "gridshard.sources.formats.hdf5",
    "gridshard.sources.formats.netcdf3",
]


def preload() -> None:
    for name in _MODULES:
        importlib.import_module(name)
    models: list[type[BaseModel]] = [Config, Source, Normalize, *get_args(AnyKind), Manifest, Description]
    for model in models:
        model.model_rebuild()  # builds its validator
    for name in templates().list_templates():
        templates().get_template(name)
    library_versions()
    code_digest()
