"""What a transform fits once and keeps in a file: regridding weights and climatologies."""

import functools
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from gridshard.digest import digest, fields_digest
from gridshard.grids.grid import Grid
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp

_FITTING = threading.RLock()


@dataclass(frozen=True)
class Fit(ABC):
    """All that is needed to write one such file. The workflow gives each a job."""

    rule: ClassVar[str]
    suffix: ClassVar[str] = ".npy"

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def write(self, path: Path, threads: int) -> None: ...

    @property
    @abstractmethod
    def file_bytes(self) -> int: ...

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...

    @property
    def reads(self) -> Series | None:
        return None

    @property
    def other_inputs(self) -> tuple["Fitted | FileStamp", ...]:
        """Other fitted files, and the user's files that are no part of a source."""
        return ()

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest([type(self).__name__, fields_digest(self)])


@dataclass(frozen=True)
class Fitted:
    """The file of a Fit."""

    path: str
    fingerprint: str  # of the Fit
    size: int
    pending: Fit | None = None  # set outside the workflow, where the file is written when it is first needed

    def ready(self) -> Path:
        path = Path(self.path)
        if self.pending:
            with _FITTING:
                if not path.exists():
                    self.pending.write(path, 1)
        return path


@dataclass(frozen=True)
class Learned:
    """What a transform took from training's data or from another source. A preprocessor hands it back."""

    grid: Grid  # of the result; for `orient`, the one that it follows
    file: Fitted | None = None
    dates: tuple[int, ...] = ()  # of a climatology
    signs: Mapping[str, int] = field(default_factory=dict)  # of each total that `deaccumulate` clips
    calendar: str | None = None  # that of `dates`, where a preprocessor's new files may have another
    exceptions: Mapping[str, Fitted] = field(default_factory=dict)  # weights of each method in `variables`


class Fitter(Protocol):
    block_size: int  # the most decoded input for one Fit, where it can be divided

    def add(self, fit: Fit) -> Fitted: ...


class FitOnDemand(Fitter):
    """Fits in this process, into a temporary folder that lasts as long as it does."""

    block_size = 2**62

    def add(self, fit: Fit) -> Fitted:
        path = Path(_temporary_folder().name, f"{fit.fingerprint}{fit.suffix}")
        return Fitted(str(path), fit.fingerprint, fit.file_bytes, fit)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gridshard-")
