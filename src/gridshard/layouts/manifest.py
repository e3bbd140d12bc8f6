"""A dataset's manifest, which exists only while all its files are whole. See docs/reference/format.md."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from gridshard.errors import GridshardError
from gridshard.files import passes_checksum, read_json, write_checked_json
from gridshard.layouts.migration import migrated_manifest
from gridshard.layouts.preparation import Preparation
from gridshard.ownership import DAMAGED, set_aside
from gridshard.records.blocks import BlockEntry
from gridshard.records.entries import FileEntry, ManifestModel, file_entries, measure_file
from gridshard.records.shards import ShardEntry
from gridshard.remote.path import Location
from gridshard.sampling.recipe import Feature, Recipe
from gridshard.sampling.splits import AppliedTransform

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
SET_ASIDE_MANIFEST = MANIFEST + DAMAGED


class NewerFormat(GridshardError):
    """A later release wrote this dataset."""


class SplitOutline(ManifestModel):
    """What is known of a split before any value is read."""

    steps: int
    period: list[str]  # the first anchor and the last
    runs: int
    anchors: int
    lost_to_gaps: int = 0  # steps that would be anchors but for a gap
    planned: int
    members: int | None = None  # in each record, if a record holds them all


class SplitFiles(ManifestModel):
    """What a layout writes for a split: `shards` for TFRecords, and `plan` and `frames` for memmap."""

    shards: list[ShardEntry] = Field(default_factory=list)
    plan: FileEntry | None = None
    frames: dict[str, FileEntry] = Field(default_factory=dict)
    files: dict[str, FileEntry] = Field(default_factory=dict)  # any other layout's, by names of its choice


class Split(SplitFiles, SplitOutline):
    samples: int
    dropped: dict[str, int]
    coverage: FileEntry
    run_times: FileEntry


class SourceEntry(ManifestModel):
    channels: dict[str, str]  # the units of each
    calendar: str | None
    step_seconds: int | None
    grid: tuple[int, int]
    periodic: bool
    latitude: FileEntry | None = None
    longitude: FileEntry | None = None
    transforms: list[AppliedTransform]


class StoreOutline(ManifestModel):
    """What is known of a source's memmap store before any value is read."""

    channels: list[str]
    variables: list[str]
    level_units: list[str]
    members: int
    constant: bool
    band_rows: int
    precision: int


class StoreEntry(StoreOutline):
    times: FileEntry
    blocks: list[BlockEntry]


class InputFile(ManifestModel):
    path: str
    bytes: int
    modified_ns: int


class Snapshot(ManifestModel):
    """Digests of all that a result was made from, by which a later run tells whether it is up to date."""

    settings: str
    inputs: dict[str, str]  # per path or glob: of the names, sizes and times of its files
    given: dict[str, str]  # per file of given constants: of its content


class Provenance(ManifestModel):
    config: dict[str, Any]
    inputs: dict[str, list[InputFile]]
    all_inputs: FileEntry | None = None  # a longer list, if `inputs` has only the first of a source's files
    stages: dict[str, int]
    versions: dict[str, str] = Field(default_factory=dict)
    snapshot: Snapshot | None = None  # without one, the dataset counts as out of date
    fitted_sources: list[str] = Field(default_factory=list)


class DatasetOutline(ManifestModel):
    """What is known of a dataset before any value is read, apart from its splits."""

    format_version: int
    name: str
    kind: str
    format: str
    compression: str
    features: dict[str, Feature]
    sources: dict[str, SourceEntry]
    recipe: Recipe
    provenance: Provenance
    # Reasons why its samples may be wrong; `info` shows them.
    warnings: list[str] = Field(default_factory=list)


class Manifest(DatasetOutline):
    splits: dict[str, Split]
    normalization: FileEntry
    stores: dict[str, StoreEntry] = Field(default_factory=dict)
    preparation: Preparation
    build: str
    packed_statistics: dict[str, FileEntry] = Field(default_factory=dict)  # per source, from `gridshard pack`

    def features_of(self, split: str) -> dict[str, Feature]:
        """The features of a record, with the split's number of members in their shapes."""
        members = self.splits[split].members
        return {
            name: replace(feature, shape=tuple(length or members for length in feature.shape))
            for name, feature in self.features.items()
        }

    def usual_split(self) -> str:
        return "train" if "train" in self.splits else next(iter(self.splits))


def read_manifest(folder: Location, name: str = MANIFEST) -> Manifest:
    try:
        return manifest_from(read_manifest_json(folder, name))
    except ValidationError:
        raise GridshardError(
            f"{folder / name} is not a manifest that this gridshard can read. Run the workflow again."
        ) from None


def manifest_from(content: dict[str, Any]) -> Manifest:
    return Manifest.model_validate(migrated_manifest(content))


def read_manifest_json(folder: Location, name: str = MANIFEST) -> dict[str, Any]:
    """The manifest as it is stored. Its format version and its checksum have been checked."""
    path = folder / name
    try:
        content = read_json(path)
        version = int(content["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise _absent(folder) from None
    except GridshardError:
        raise
    except (ValueError, KeyError, TypeError):
        raise GridshardError(f"{path} is damaged. Run the workflow again.") from None
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format {version}, and this gridshard reads up to {FORMAT_VERSION}. "
            "Upgrade gridshard."
        )
    if not passes_checksum(content):
        raise GridshardError(f"{path} is damaged, or has been edited. Run the workflow again.")
    return content


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_checked_json(folder / MANIFEST, manifest.model_dump(mode="json", exclude_unset=True))


def _absent(folder: Location) -> GridshardError:
    if isinstance(folder, Path) and (folder / SET_ASIDE_MANIFEST).exists():
        return GridshardError(
            f"{folder} is damaged. `gridshard verify` says how; run the workflow to rebuild it."
        )
    return GridshardError(
        f"{folder} is not a finished dataset: it has no {MANIFEST}. Check the path, or run the workflow."
    )


def lost_files(folder: Path, manifest: Manifest) -> list[str]:
    """The listed files that are missing or have another size. Checksums are left to whoever reads them.

    Only normalization.json is checked in full, since `given` reads that file without the manifest.
    """

    def is_there(entry: FileEntry) -> bool:
        try:
            if entry is manifest.normalization:
                return measure_file(folder / entry.file) == (entry.bytes, entry.crc32)
            return (folder / entry.file).stat().st_size == entry.bytes
        except OSError:
            return False

    return [entry.file for entry in file_entries(manifest) if not is_there(entry)]


def set_aside_if_broken(folder: Path) -> None:
    """Sets the manifest aside if a file that it lists is lost. It raises NewerFormat, and no other error."""
    try:
        manifest = read_manifest(folder)
        if lost := lost_files(folder, manifest):
            set_aside(folder / MANIFEST)
            if (constants := manifest.normalization.file) in lost and (folder / constants).exists():
                set_aside(folder / constants)
    except NewerFormat:
        raise
    except GridshardError:
        return


def check_given_constants(path: Path) -> None:
    """Refuses a dataset's normalization.json that fails the checksum in the manifest beside it."""
    for name in MANIFEST, SET_ASIDE_MANIFEST:
        try:
            entry = read_manifest(path.parent, name).normalization
            is_sound = path.name != entry.file or measure_file(path) == (entry.bytes, entry.crc32)
        except (GridshardError, OSError):
            continue
        if is_sound:
            return
        raise GridshardError(
            f"the given {path} is damaged, or has been edited. Build its dataset again, "
            "or keep an edited copy in another folder."
        )
