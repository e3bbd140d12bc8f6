"""Install the lowest versions that pyproject.toml allows, and run the demo and the reading tests on them.

The versions are pinned, since a resolver that is asked for the lowest passes over those that cannot be used.
Arguments replace the list of tests.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXTRAS = ("grib", "zarr", "cloud", "tables")
READING = [
    "tests/sources",
    "tests/remote",
    "tests/grids/test_grids.py",
    "tests/predictions/test_projections.py",
]


def floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + [
        line for each in EXTRAS for line in project["optional-dependencies"][each]
    ]
    if unbounded := [line for line in lines if ">=" not in line]:
        sys.exit(f"Give {unbounded[0]} a lowest version in pyproject.toml.")
    return [line.replace(">=", "==") for line in lines]


def main(tests):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "venv"), with_pip=True)

        def run(module, *arguments, cwd=folder):
            command = [Path(folder, "venv/bin/python"), "-m", module, *arguments]
            if status := subprocess.run(command, cwd=cwd, env=environment).returncode:
                sys.exit(f"With the lowest versions, {module} ended with status {status}.")

        run(
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            ROOT,
            *floors(),
            "pytest",
            "hypothesis",
            "moto[server]",
        )
        run("gridshard", "run", ROOT / "config.yaml")
        run("gridshard", "verify", ROOT / "config.yaml")
        run("pytest", "--quiet", *tests, cwd=ROOT)


if __name__ == "__main__":
    main(sys.argv[1:] or READING)
