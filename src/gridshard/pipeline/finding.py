"""Finding the output folder that a user means by a config, a folder or a dataset."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gridshard.config.load import load_config
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.files import read_json
from gridshard.layouts.manifest import MANIFEST, SET_ASIDE_MANIFEST
from gridshard.ownership import DAMAGED
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets import KINDS
from gridshard.pipeline.targets.dataset import Dataset

_USUAL = "results", "gridshard.yaml", "config.yaml"


@dataclass(frozen=True)
class Found:
    output: OutputFolder
    config: Config | None  # if that is what the user named

    def datasets(self) -> list[Path]:
        """The folders that have a manifest, even one that `verify` has set aside."""
        return sorted(filter(_holds_a_dataset, self.output.path.glob("datasets/*")))

    def is_left_over(self, dataset: Path) -> bool:
        """Whether the config no longer has this dataset. If no config was named, the last run's counts."""
        with suppress(OSError, ValueError):
            return dataset.name not in (
                self.config.datasets if self.config else read_json(self.output.last_run)["datasets"]
            )
        return False


def find_output(given: Path | None) -> Found:
    path = given or next(
        (path for path in map(Path, _USUAL) if path.is_file() or _is_output(path)), Path("results")
    )
    config = None
    if path.is_file() and path.name != MANIFEST:
        config = load_config(path)
        path = Path(config.output)
    elif folder := named_dataset(path):
        path = (output_above(folder) or OutputFolder(path)).path
    if not _is_output(path):
        raise GridshardError(
            f"{path} holds nothing that gridshard built. Name a config, its output folder or a dataset."
        )
    return Found(OutputFolder(path), config)


def named_dataset(path: Path | None) -> Path | None:
    """The dataset's folder, if the path is that of a dataset or of its manifest."""
    folder = path.parent if path and path.name == MANIFEST else path
    return folder if folder and _has_manifest(folder) and not _has_been_run_in(folder) else None


def named_target(path: Path) -> tuple[type[Target], Path] | None:
    """The kind and the folder of the target, if the path is a target's folder or its record, as scores.nc."""
    for kind in KINDS:
        folder = path.parent if path.name == kind.record_name else path
        has_record = any((folder / (kind.record_name + end)).is_file() for end in ("", DAMAGED))
        if has_record and not _has_been_run_in(folder):
            return kind, folder
    return None


def output_above(folder: Path, kind: str = Dataset.kind) -> OutputFolder | None:
    """The output folder that a target of this kind lies in. One that was copied elsewhere has none."""
    above = folder.resolve().parent
    return OutputFolder(above.parent) if above.name == kind else None


def no_dataset(output: OutputFolder) -> GridshardError:
    return GridshardError(f"{output.path} holds no finished dataset. Run the workflow.")


def _has_manifest(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / SET_ASIDE_MANIFEST).exists()


def _holds_a_dataset(folder: Path) -> bool:
    """A manifest.json alone may be the user's own, so this looks for more of gridshard's files."""
    return _has_manifest(folder) and (
        (folder / "normalization.json").exists() or bool(Dataset.own_files(folder))
    )


def _has_been_run_in(path: Path) -> bool:
    return any(OutputFolder(path).work.glob("gridshard-*"))


def _is_output(path: Path) -> bool:
    return _has_been_run_in(path) or any(map(_holds_a_dataset, path.glob("datasets/*")))
