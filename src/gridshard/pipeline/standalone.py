"""What the top-level Snakefile adds to the workflow: finding the config, and a run's start and end."""

import atexit
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import yaml

from gridshard.config.load import load_config
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.pipeline.catalog import remove_other_catalogs
from gridshard.pipeline.claim import clear_up_after_earlier_run, locked
from gridshard.pipeline.holder import Process
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import STANDALONE_OUTPUT, job_errors
from gridshard.pipeline.slurm_jobs import note_slurm_run
from gridshard.pipeline.summary import summary
from gridshard.pipeline.targets import targets_of

_DATASETS = "GRIDSHARD_DATASETS"


class StandaloneRun:
    # `gridshard run` sets this before it starts Snakemake. It then holds the lock and gives the summary.
    of_command: ClassVar["StandaloneRun | None"] = None

    def __init__(self, config: Config) -> None:
        self.config, self.paths = config, OutputPaths.of(config)
        self._process = Process.current()

    @classmethod
    def find(cls, configfiles: Sequence[str | Path], overrides: Mapping[str, Any]) -> "StandaloneRun":
        """A given config replaces config.yaml, and gridshard reads it: Snakemake's YAML has no year 0000."""
        if len(configfiles) > 1:
            _exit_with("several configs were given, and they are not merged. Give one.")
        try:
            return cls.of_command or cls(load_config(Path(next(iter(configfiles), "config.yaml")), overrides))
        except GridshardError as error:
            _exit_with(str(error))

    def settings_text(self) -> str:
        given = self.config.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return yaml.safe_dump(given, sort_keys=False, default_flow_style=None, width=60)

    def claim_output(self) -> ExitStack:
        """The lock is held until what this returns is closed."""
        with ExitStack() as stack:
            stack.enter_context(locked(self.paths))
            clear_up_after_earlier_run(self.paths)
            return stack.pop_all()

    def drop_other_plans(self) -> None:
        """After a run that ended well, no other config's build counts as unfinished."""
        remove_other_catalogs(self.paths, {each.catalog_path for each in targets_of(self.config).values()})

    def on_start(self, logs: Iterable[str]) -> None:
        try:
            if not self.of_command:
                atexit.register(self.claim_output().close)
        except GridshardError as error:
            _exit_with(str(error))
        os.environ[STANDALONE_OUTPUT] = str(self.paths.output)
        os.environ[_DATASETS] = " ".join(self.config.datasets)
        note_slurm_run(self.paths, logs, self._process)

    def on_success(self, targets: Iterable[str]) -> None:
        self.paths.slurm_run.unlink(missing_ok=True)
        if not self.of_command:
            self.drop_other_plans()
            print(*summary(self.config, "probe" in targets), sep="\n", file=sys.stderr)

    def on_error(self) -> None:
        text = "".join(f"Error: {message}\n" for message in job_errors(self.paths))
        if not self.of_command:
            atexit.register(print, text, end="", file=sys.stderr)  # below Snakemake's own last lines


def config_on_a_node() -> dict[str, Any]:
    """All that the rules need there. It comes from the run's environment, since the file may have changed."""
    return {"output": os.environ.get(STANDALONE_OUTPUT), "datasets": os.environ.get(_DATASETS, "").split()}


def _exit_with(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr, flush=True)
    os._exit(1)  # Snakemake would add a traceback to any exception
