"""A config and Snakemake's options, ready to be run."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gridshard.commands.launch import run_snakemake
from gridshard.commands.options import PLAIN_RUN, UNFORCED, parse_options, take_config_changes
from gridshard.config.load import load_config, overlay
from gridshard.errors import GridshardError
from gridshard.pipeline.scripts import job_errors
from gridshard.pipeline.standalone import StandaloneRun
from gridshard.pipeline.targets import targets_of

Say = Callable[[str], None]  # gets each line that is meant for the user


class Workflow:
    def __init__(self, path: Path, options: Sequence[str], overrides: Mapping[str, Any]) -> None:
        self.verbose = "--verbose" in options
        self._parser, self.arguments = parse_options([each for each in options if each != "--verbose"])
        self.config = load_config(path, overlay(take_config_changes(self.arguments), overrides))
        if directory := self.arguments.directory:
            os.makedirs(directory, exist_ok=True)
            os.chdir(directory)
            self.arguments.directory = None
        self._run = StandaloneRun.of_command = StandaloneRun(self.config)

    def call(self, say: Say | None, **changed: Any) -> None:
        """Runs Snakemake in a process of its own, with some of the parsed options changed."""
        arguments = copy.copy(self.arguments)
        vars(arguments).update(changed)
        if why := run_snakemake(arguments, self._parser, say):
            raise GridshardError(why)

    def build(self, say: Say, **changed: Any) -> None:
        """As `call`, with the output folder claimed. If jobs fail, it raises their own errors."""
        said: set[str] = set()  # datasets of one source give the same warnings

        unsaved: dict[str, None] = {}  # errors that jobs had no room to save

        def say_once(line: str) -> None:
            if line.startswith("Error: "):
                unsaved[line.removeprefix("Error: ").rstrip()] = None
            elif line not in said:
                said.add(line)
                say(line)

        with self._run.claim_output():
            try:
                self.call(None if self.verbose and not changed else say_once, **changed)
            except GridshardError as error:
                reasons = dict.fromkeys(job_errors(self._run.paths)) | unsaved
                raise GridshardError("\nError: ".join(reasons) or str(error)) from None
            if not changed:
                self._run.drop_other_plans()

    def make_catalogs(self, say: Say) -> dict[str, bool]:
        """The other jobs are not known before. Returns each output of the DAG, and whether it is due.

        It leaves out the catalog of a dataset whose constants are yet to be built, which would build them.
        """
        made: set[str | None] = set()
        while True:
            rows: list[str] = []
            self.call(rows.append, **PLAIN_RUN | {"summary": True})
            outputs = {row.split("\t")[0]: row.endswith("update pending\n") for row in rows}
            due = {os.path.realpath(path): path for path, is_due in outputs.items() if is_due}
            ready = (each for each in targets_of(self.config).values() if not each.awaited_constants(due))
            catalogs = {due.get(os.path.realpath(each.catalog_path)) for each in ready} - {None, *made}
            if not catalogs:
                return outputs
            self.build(say, **PLAIN_RUN, **UNFORCED, targets=catalogs)
            made |= catalogs
