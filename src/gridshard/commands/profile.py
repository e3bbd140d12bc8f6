"""The shipped Snakemake profiles, and `gridshard profile`, which copies one out for editing."""

from collections.abc import Sequence
from pathlib import Path

import gridshard
from gridshard.errors import GridshardError, unknown
from gridshard.files import write_bytes


def copy_profile(name: str) -> int:
    shipped, target = _shipped(), Path(name, "config.yaml")
    if name not in shipped:
        raise unknown("profile", name, shipped)
    if target.exists():
        raise GridshardError(f"{target} exists already. Edit that.")
    write_bytes(target, (shipped[name] / "config.yaml").read_bytes())
    print(f"Wrote {target}. Edit it, and then: gridshard run CONFIG --profile {name}")
    return 0


def with_shipped_profiles(options: Sequence[str]) -> list[str]:
    """A profile in the working folder comes before a shipped one of its name."""
    split = [
        part for each in options for part in (each.split("=", 1) if each.startswith("--profile=") else [each])
    ]
    for n, option in enumerate(split[:-1]):
        name = split[n + 1].removeprefix("profiles/").rstrip("/")
        if option == "--profile" and name in _shipped() and not any(Path(split[n + 1]).glob("*.yaml")):
            split[n + 1] = str(_shipped()[name])
    return split


def project_folder() -> Path:
    """It holds the top-level Snakefile and the profiles."""
    return Path(gridshard.snakefile()).parent.parent


def _shipped() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(project_folder().glob("profiles/*/config.yaml"))}
