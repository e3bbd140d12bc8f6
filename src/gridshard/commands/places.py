"""Finding the folders that a user means by a config, an output folder or a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gridshard.errors import GridshardError
from gridshard.layouts.manifest import MANIFEST, SET_ASIDE_MANIFEST
from gridshard.pipeline.own_files import own_in_dataset
from gridshard.pipeline.paths import OutputPaths

if TYPE_CHECKING:
    from gridshard.config.root import Config

_USUAL = ("results", "gridshard.yaml", "config.yaml")


@dataclass(frozen=True)
class Output:
    paths: OutputPaths
    config: "Config | None"  # if that is what the user named

    def datasets(self) -> list[Path]:
        """Those that have a manifest, even one that is set aside."""
        return sorted(filter(_holds_a_dataset, self.paths.output.glob("datasets/*")))

    def is_left_over(self, dataset: Path) -> bool:
        """Whether it has left the config. If none was named, the last report tells what that had."""
        if self.config:
            return dataset.name not in self.config.datasets
        figures, manifest = self.paths.figures, dataset / MANIFEST
        if not (figures.is_dir() and manifest.exists()) or (figures / dataset.name).exists():
            return False
        return manifest.stat().st_mtime_ns <= figures.stat().st_mtime_ns


def find_output(given: Path | None) -> Output:
    config = None
    path = given or next(
        (each for each in map(Path, _USUAL) if each.is_file() or _is_output(each)), Path("results")
    )
    if path.is_file() and path.name != MANIFEST:
        from gridshard.config.load import load_config

        config = load_config(path)
        path = Path(config.output)
    elif folder := named_dataset(path):
        path = (output_above(folder) or OutputPaths(path)).output
    if not _is_output(path):
        raise GridshardError(
            f"{path} holds nothing that gridshard built. Name a config, its output folder or a dataset."
        )
    return Output(OutputPaths(path), config)


def named_dataset(path: Path | None) -> Path | None:
    """Its folder, if the path is that of a dataset or its manifest."""
    folder = path.parent if path and path.name == MANIFEST else path
    return folder if folder and _has_manifest(folder) and not (folder / "work/lock").exists() else None


def output_above(dataset: Path) -> OutputPaths | None:
    """A dataset that was copied elsewhere has none."""
    above = dataset.resolve().parent
    return OutputPaths(above.parent) if above.name == "datasets" else None


def no_dataset(paths: OutputPaths) -> GridshardError:
    return GridshardError(f"{paths.output} holds no finished dataset. Run the workflow.")


def _has_manifest(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / SET_ASIDE_MANIFEST).exists()


def _holds_a_dataset(folder: Path) -> bool:
    """Users have manifests of their own. But one of release 1.0 may be damaged beyond recognition."""
    return _has_manifest(folder) and (
        (folder / "normalization.json").exists() or bool(own_in_dataset(folder))
    )


def _is_output(path: Path) -> bool:
    return any((OutputPaths(path).work / name).exists() for name in ("lock", "catalog")) or any(
        map(_holds_a_dataset, path.glob("datasets/*"))
    )
