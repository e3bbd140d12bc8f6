"""`gridshard profile`: copy a shipped Snakemake profile into the working folder, for editing."""

from pathlib import Path

from gridshard.errors import GridshardError, unknown
from gridshard.files import write_bytes
from gridshard.runner.profiles import shipped_profiles


def copy_profile(name: str) -> int:
    shipped, target = shipped_profiles(), Path(name, "config.yaml")
    if name not in shipped:
        raise unknown("profile", name, shipped)
    if target.exists():
        raise GridshardError(f"{target} exists already. Edit that.")
    write_bytes(target, (shipped[name] / "config.yaml").read_bytes())
    print(f"Wrote {target}. Edit it, and then: gridshard run CONFIG --profile {name}")
    return 0
