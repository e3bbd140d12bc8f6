"""Checking that the parts of a preprocessor's description fit each other, which an edited one may not."""

import numpy as np

from gridshard.config.chains import made_from
from gridshard.predictions.metadata import Metadata


def check_consistency(metadata: Metadata) -> None:
    """Look up each name that one part takes from another, and raise some exception if that fails.

    Without this, the same exception would come in the middle of a forecast, and not name the file.
    """
    preparation, recipe, sources = metadata.description.preparation, metadata.recipe, metadata.config.sources
    _require(recipe.kind == metadata.dataset_config.kind and len(recipe.fields) > 0, "the recipe")
    for field in recipe.fields:
        channels = {channel.name for channel in metadata.source(field.source).channels}
        _require(bool(field.channels) and channels.issuperset(field.channels), f"the field {field.name}")
        with_files = {name for name in made_from(sources, field.source) if sources[name].files}
        _require(with_files <= preparation.files.keys() or bool(preparation.why_incomplete), "the sources")
    for name, feature in metadata.features.items():
        _require(len(feature.axes) == len(feature.shape), f"the feature {name}")
        np.dtype(feature.dtype)
        if feature.field:
            metadata.array(name)
    for entry in *preparation.sources.values(), *preparation.files.values():
        _require(min(entry.grid.shape) > 0 and (entry.step or 0) >= 0, "a grid or a time step")


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"{part} does not fit the rest of the description")
