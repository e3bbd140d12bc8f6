"""The start and the end of a run, in the process that schedules its jobs."""

import errno
import fcntl
import json
import os
import pickle
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gridshard.config.load import load_config
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import write_bytes, write_json
from gridshard.pipeline.inputs import catalog_is_current, used_sources
from gridshard.pipeline.state import State, remove_partial_files
from gridshard.pipeline.summary import summary
from gridshard.pipeline.work import Work


@dataclass(frozen=True)
class Build:
    work: Work
    config: Config
    lock: int  # a file descriptor

    @classmethod
    def begin(cls, config: Config) -> Self:
        """Take the output folder, and bring its record of finished jobs into line with its files."""
        output = os.path.normpath(config.output)
        work = Work(Path(os.getcwd() if output == "." else output))
        try:
            work.root.mkdir(parents=True, exist_ok=True)
            lock = _lock(work)
            shutil.rmtree(work.refusals, ignore_errors=True)
            remove_partial_files(work)
            write_bytes(work.config, pickle.dumps(config))
        except OSError as error:
            raise GridshardError(
                f"cannot write to {work.output} ({error.strerror}). Check it, or set `output`."
            ) from None
        if catalog_is_current(work, config):
            State(work).reconcile()
        else:
            work.catalog.unlink(missing_ok=True)
        return cls(work, config, lock)

    @classmethod
    def begin_or_exit(cls, configs: Sequence[str | Path], overrides: Mapping[str, Any]) -> Self:
        """With what `gridshard run` asks for, if it started this process."""
        request = _request()
        try:
            if len(configs) > 1:
                raise GridshardError("several configs were given, and they are not merged. Give one.")
            config = load_config(
                Path(request.get("config", configs[0])), {**overrides, **request.get("overrides", {})}
            )
            if request.get("only_statistics"):
                config = config.model_copy(update={"datasets": {}})
            return cls.begin(config)
        except GridshardError as error:
            _tell({"refusals": [str(error)]})
        os._exit(1)  # the scheduler would dress any exception up with a traceback

    def end(self) -> None:
        """Say why jobs failed or, if all is done, what there is."""
        work = self.work
        paths = sorted(work.refusals.glob("*.txt"), key=lambda path: path.stat().st_mtime_ns)
        # Blocks that meet one fault say much the same.
        refusals = list(dict.fromkeys(path.read_text("utf-8") for path in paths))[:3]
        done = work.catalog.exists() and all(work.result(job).exists() for job in State(work).targets())
        _tell(
            {
                "refusals": refusals,
                "output": str(work.output.absolute()),
                "summary": summary(work) + "\n" if done else "",
            }
        )

    @cached_property
    def plainly_named(self) -> Work:
        """The output folder by a name without braces, which a scheduler would take for a pattern."""
        if not {"{", "}"} & set(str(self.work.output)):
            return self.work
        link = Path(".snakemake", f"output-{digest(self.work.output)}")
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(self.work.output.absolute())
        return Work(link)

    def synthetic_inputs(self) -> list[str]:
        """The demo's files, if the config names any. A rule writes those."""
        paths = (Path(each) for name in used_sources(self.config) for each in self.config.sources[name].files)
        ours = (path for path in paths if re.fullmatch(r"gridshard_synthetic_\d+\.nc", path.name))
        return [str(path) for path in ours if path.parent.name == "synthetic"]


def _request() -> dict[str, Any]:
    return json.loads(os.environ.get("GRIDSHARD_RUN", "{}"))


def _tell(outcome: dict[str, Any]) -> None:
    """To `gridshard run`, or else to the terminal. Standard output may be carrying a DAG."""
    if path := _request().get("outcome"):
        write_json(Path(path), outcome)
    else:
        errors = "".join(f"Error: {each}\n" for each in outcome["refusals"])
        print(errors + outcome.get("summary", ""), end="", file=sys.stderr, flush=True)


def _lock(work: Work) -> int:
    """The system lets go of this lock when the process ends, however it ends."""
    descriptor = os.open(work.root / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error is from a file system without locks, where a run must still be possible.
        if error.errno in (errno.EWOULDBLOCK, errno.EACCES):
            os.close(descriptor)
            raise GridshardError(
                f"another run is writing to {work.output}. Wait for it, or set another `output`."
            ) from None
    return descriptor
