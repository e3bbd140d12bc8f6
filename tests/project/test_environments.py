"""The conda environments, against pyproject.toml and conda-forge."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONDA_NAMES = {"isal": "python-isal", "eccodes": "python-eccodes", "matplotlib": "matplotlib-base"}
ONLY_OUTSIDE_JOBS = ("dask", "filelock", "snakemake", "tqdm", "xarray")


def environment(name):
    return yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())


def required(*extras):
    lines = [
        *PROJECT["dependencies"],
        *(line for extra in extras for line in PROJECT["optional-dependencies"][extra]),
    ]
    pairs = (re.fullmatch(r"([^<>=]+)(.*)", line.lower()).groups() for line in lines)
    own = {
        CONDA_NAMES.get(name, name) + bounds
        for name, bounds in pairs
        if not name.startswith(ONLY_OUTSIDE_JOBS)
    }
    return own | {f"python{PROJECT['requires-python']}"}


def test_they_are_in_step_with_pyproject():
    assert set(environment("gridshard")["dependencies"]) == required("grib", "zarr", "cloud", "tables")
    assert set(environment("probe")["dependencies"]) <= required() | {"tensorflow>=2.18"}
    assert environment("gridshard")["channels"] == environment("probe")["channels"] == ["conda-forge"]


def test_the_probes_environment_has_all_that_it_imports():
    program = "import sys, gridshard.loading.dataset, gridshard.runner.scripts; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    absent = required() - set(environment("probe")["dependencies"])
    assert not {re.split(r"[-<>]", each)[0] for each in absent} & {name.lower() for name in imported}


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
@pytest.mark.parametrize("name", ["gridshard", "probe"])
def test_they_solve(name, tmp_path):
    solve = [
        "micromamba",
        "create",
        "--dry-run",
        "--yes",
        "--prefix",
        tmp_path / "env",
        "--file",
        ROOT / f"envs/{name}.yaml",
    ]
    done = subprocess.run(solve, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
