"""The Snakemake profiles that come with gridshard."""

from collections.abc import Sequence
from pathlib import Path

import gridshard


def project_folder() -> Path:
    """It holds the top-level Snakefile and the profiles."""
    return Path(gridshard.snakefile()).parent.parent


def shipped_profiles() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(project_folder().glob("profiles/*/config.yaml"))}


def with_shipped_profiles(options: Sequence[str]) -> list[str]:
    """Let `--profile slurm` mean the shipped profile, unless the working folder has one of that name."""
    split = [
        part
        for option in options
        for part in (option.split("=", 1) if option.startswith("--profile=") else [option])
    ]
    for n, option in enumerate(split[:-1]):
        name = split[n + 1].removeprefix("profiles/").rstrip("/")
        if (
            option == "--profile"
            and name in shipped_profiles()
            and not any(Path(split[n + 1]).glob("*.yaml"))
        ):
            split[n + 1] = str(shipped_profiles()[name])
    return split
