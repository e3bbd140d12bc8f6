"""The start and the end of a run, in the process that schedules its jobs."""

import json
import os
import pickle
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import yaml

from gridshard.config.load import load_config
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import write_bytes, write_json
from gridshard.pipeline.inputs import catalog_is_current, used_sources
from gridshard.pipeline.locks import end_earlier_jobs, lock_output
from gridshard.pipeline.state import State, remove_partial_files
from gridshard.pipeline.summary import summary
from gridshard.pipeline.work import LINKS, Work
from gridshard.processes import end_after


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
            lock = lock_output(work)
            end_earlier_jobs(work, _notify)
            shutil.rmtree(work.refusals, ignore_errors=True)
            work.probed.unlink(missing_ok=True)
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
        if "lifeline" in request:  # it closes when that command has gone, as after SIGKILL
            end_after(lambda: os.read(request["lifeline"], 1))
        try:
            if len(configs) > 1:
                raise GridshardError("several configs were given, and they are not merged. Give one.")
            config = load_config(
                Path(request.get("config", configs[0])), {**overrides, **request.get("overrides", {})}
            )
            if request.get("only_statistics"):
                config = config.model_copy(update={"datasets": {}})
            build = cls.begin(config)
            _tell({"refusals": [], "output": str(build.work.output.absolute())})
            return build
        except GridshardError as error:
            _tell({"refusals": [str(error)]})
        os._exit(1)  # the scheduler would dress any exception up with a traceback

    def end(self, due: Sequence[str] | None = None) -> None:
        """Say why jobs failed or, if all is done, what there is. A dry run gives the jobs that are `due`."""
        work = self.work
        paths = sorted(work.refusals.glob("*.txt"), key=lambda path: path.stat().st_mtime_ns)
        # Blocks that meet one fault say much the same.
        refusals = list(dict.fromkeys(path.read_text("utf-8") for path in paths))[:3]
        text = ""
        if due is not None and not work.catalog.exists():
            text = (
                "The jobs are known once the input is catalogued. `gridshard run CONFIG --dry-run` does both."
            )
        elif due is not None:
            from gridshard.pipeline.outlook import outlook

            text = outlook(work, due)
        elif work.catalog.exists() and not State(work).due():
            text = summary(work)
        _tell({"refusals": refusals, "output": str(work.output.absolute()), "summary": text and f"{text}\n"})

    @cached_property
    def plainly_named(self) -> Work:
        """The output folder by a name that no shell or scheduler takes for a pattern."""
        if re.fullmatch(r"[\w./][\w./-]*", str(self.work.output)):
            return self.work
        link = Path(".snakemake", LINKS, digest(self.work.output))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(self.work.output.absolute())
        return Work(link)

    def settings(self) -> str:
        given = self.config.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return yaml.safe_dump(given, sort_keys=False, default_flow_style=None, width=60)

    def synthetic_inputs(self) -> list[str]:
        """The demo's files, if the config names any. A rule writes those."""
        paths = (Path(each) for name in used_sources(self.config) for each in self.config.sources[name].files)
        ours = (path for path in paths if re.fullmatch(r"gridshard_synthetic_\d+\.nc", path.name))
        return [str(path) for path in ours if path.parent.name == "synthetic"]


def _request() -> dict[str, Any]:
    return json.loads(os.environ.get("GRIDSHARD_RUN", "{}"))


def _tell(outcome: dict[str, Any]) -> None:
    """To `gridshard run`, or else to the terminal. Standard output may be carrying a DAG."""
    with suppress(OSError):  # on a full disk, the terminal has to do
        if path := _request().get("outcome"):
            write_json(Path(path), outcome)
            return
    errors = "".join(f"Error: {each}\n" for each in outcome["refusals"])
    print(errors + outcome.get("summary", ""), end="", file=sys.stderr, flush=True)


def _notify(line: str) -> None:
    print(line, file=sys.stdout if _request() else sys.stderr, flush=True)
