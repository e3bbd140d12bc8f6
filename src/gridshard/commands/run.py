"""`gridshard run`: what each kind of Snakemake option needs done."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from gridshard.commands.launch import launch
from gridshard.commands.profile import with_shipped_profiles
from gridshard.errors import GridshardError

_DRY = re.compile(r"-[abd-ik-mo-z]*n[a-z]*|--dry-?run")
_SHOWS_THE_JOBS = re.compile(
    r"--(dag|rulegraph|filegraph|d3dag|report|(detailed-)?summary|conda-create-envs-only)(=.*)?"
)
# These make Snakemake show or change something instead of building.
_BUILDS_NOTHING = re.compile(r"--(lint|list.*|unlock|version|touch|delete-.*|cleanup-.*)(=.*)?")


def run(config: Path, options: Sequence[str]) -> int:
    if any(option.startswith("--configfile") for option in options):
        raise GridshardError(
            "configs are not merged. Leave out --configfile, or change keys with --config KEY=VALUE."
        )
    options = with_shipped_profiles(options)
    dry, shows, other = (
        any(map(each.fullmatch, options)) for each in (_DRY, _SHOWS_THE_JOBS, _BUILDS_NOTHING)
    )
    if dry or shows:
        # The jobs are not known until the input has been catalogued.
        launch(
            config,
            ["--until", "catalog", *_config_options(options)],
            stdout=sys.stderr if shows else sys.stdout,
        )
    if shows or other:
        launch(config, options, verbose=True)
    else:
        # In a dry run, Snakemake lists every job on standard output.
        print(launch(config, options, stdout=None if dry else sys.stdout)["summary"], end="")
    return 0


def _config_options(options: Sequence[str]) -> list[str]:
    kept, keeping = [], False
    for option in options:
        if option.startswith("-"):
            keeping = option.partition("=")[0] in ("--config", "-C", "--directory", "-d")
        kept += [option] * keeping
    return kept
