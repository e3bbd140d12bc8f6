"""A normalization.json: the constants of a dataset's features, and what their channels and grids were."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gridshard.errors import GridshardError
from gridshard.files import read_json
from gridshard.grids.orientation import Orientation
from gridshard.quantities.quantity import Quantity
from gridshard.sources.series import Channel
from gridshard.stats.normalization import Normalization, Scaling, from_json, to_json


@dataclass(frozen=True)
class GivenFeature:
    path: str
    name: str
    scalings: dict[str, Scaling]  # by channel
    channels: Sequence[Channel]
    orientation: Orientation


def normalization_json(
    normalization: Normalization,
    channels: Mapping[str, Sequence[Channel]],
    orientations: Mapping[str, Orientation],
) -> dict[str, Any]:
    """Return the content of a normalization.json. Each argument is keyed by feature."""
    adapter = TypeAdapter(list[Channel])
    return to_json(normalization) | {
        "grids": {name: orientation.to_json() for name, orientation in orientations.items()},
        "channels": {
            name: adapter.dump_python(list(own), mode="json", exclude_defaults=True)
            for name, own in channels.items()
        },
    }


class GivenFiles:
    """Reads each file once."""

    def __init__(self) -> None:
        self._files: dict[str, dict[str, GivenFeature]] = {}

    def features(self, path: str, name: str) -> list[GivenFeature]:
        """The feature of this name. A file from another kind of dataset has none, and offers all its own."""
        if path not in self._files:
            self._files[path] = _read(path)
        return [self._files[path][name]] if name in self._files[path] else list(self._files[path].values())


def _read(path: str) -> dict[str, GivenFeature]:
    try:
        content = read_json(Path(path))
        grids, described = dict(content.get("grids", {})), dict(content.get("channels", {}))
        features = {}
        for name, scalings in from_json(content).items():
            known = {
                channel.name: channel
                for channel in TypeAdapter(list[Channel]).validate_python(described.get(name, []))
            }
            # A file without `channels`, such as one written by hand, has only names and units.
            channels = [
                known.get(key, Channel(key, key, Quantity())).having(units=scaling.units)
                for key, scaling in scalings.items()
            ]
            features[name] = GivenFeature(
                path, name, scalings, channels, Orientation.from_json(grids.get(name))
            )
        return features
    except OSError as error:
        raise GridshardError(f"cannot read the given {path} ({error.strerror}). Check the path.") from None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise GridshardError(
            f"{path} is not a normalization.json. Name the one in a dataset's folder."
        ) from None
