"""What the top-level Snakefile adds to the workflow: finding the config, and the summary at the end."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from gridshard.config.load import load_config
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.runner.scripts import STANDALONE_OUTPUT

if TYPE_CHECKING:  # a cluster node has no use for it
    from gridshard.pipeline.inputs import Inputs


class Command(NamedTuple):
    config: Config
    inputs: "Inputs"
    on_start: Callable[[], None]


command: Command | None = None  # `gridshard run` sets it before it starts Snakemake


def find_config(configfiles: Sequence[str | Path], overrides: Mapping[str, Any]) -> Config:
    """Read --configfile, or else config.yaml. Snakemake's own parser would fail on the year 0000."""
    try:
        if len(configfiles) > 1:
            raise GridshardError(
                "several configs were given, and they are not merged. Give --configfile one file, and change "
                "keys with --config KEY=VALUE."
            )
        config = (
            command.config
            if command
            else load_config(Path(next(iter(configfiles), "config.yaml")), overrides)
        )
    except GridshardError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake would add a traceback to any exception
    os.environ[STANDALONE_OUTPUT] = config.output
    return config


def config_on_a_node() -> dict[str, Any]:
    """A cluster node needs only `output`. It comes from the environment, since the file may have changed."""
    return {"output": os.environ.get(STANDALONE_OUTPUT)}


def settings_text(config: Config) -> str:
    given = config.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return yaml.safe_dump(given, sort_keys=False, default_flow_style=None, width=60)


def on_start() -> None:
    if command:
        command.on_start()


def on_success(config: Config, targets: Iterable[str]) -> None:
    from gridshard.runner.summary import summary

    if not command:  # `gridshard run` prints the summary itself, even when there was nothing to do
        print(*summary(config, "probe" in targets), sep="\n", file=sys.stderr)
