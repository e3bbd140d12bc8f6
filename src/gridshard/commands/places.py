"""Finding the folders that a user means by a config, an output folder or a dataset."""

from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.layouts.manifest import MANIFEST, SET_ASIDE_MANIFEST
from gridshard.pipeline.paths import OutputPaths

_USUAL = ("results", "gridshard.yaml", "config.yaml")


def find_output(given: Path | None) -> OutputPaths:
    path = given or next(
        (each for each in map(Path, _USUAL) if each.is_file() or _is_output(each)), Path("results")
    )
    if path.is_file() and path.name != MANIFEST:
        from gridshard.config.load import load_config

        path = Path(load_config(path).output)
    elif folder := _dataset(path):
        path = _above(folder) or path
    if not _is_output(path):
        raise GridshardError(
            f"{path} holds nothing that gridshard built. Name a config, its output folder or a dataset."
        )
    return OutputPaths(path)


def find_datasets(given: Path | None) -> tuple[OutputPaths | None, list[Path]]:
    """A dataset that was copied elsewhere has no output folder."""
    if given and (folder := _dataset(given)):
        above = _above(folder)
        return OutputPaths(above) if above else None, [folder]
    paths = find_output(given)
    if not (folders := sorted(filter(_dataset, paths.output.glob("datasets/*")))):
        raise GridshardError(f"{paths.output} holds no finished dataset. Run the workflow.")
    return paths, folders


def _dataset(path: Path) -> Path | None:
    folder = path.parent if path.name == MANIFEST else path
    return folder if (folder / MANIFEST).exists() or (folder / SET_ASIDE_MANIFEST).exists() else None


def _above(dataset: Path) -> Path | None:
    return dataset.resolve().parent.parent if dataset.resolve().parent.name == "datasets" else None


def _is_output(path: Path) -> bool:
    return any((OutputPaths(path).work / name).exists() for name in ("lock", "catalog")) or any(
        map(_dataset, path.glob("datasets/*"))
    )
