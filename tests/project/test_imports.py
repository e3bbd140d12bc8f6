"""Imports run one way."""

import ast
import re
import subprocess
import sys

from support import ROOT

PACKAGE = ROOT / "src/gridshard"
LAYERS = re.findall(
    r"^\| `(\w+)` \|",
    (ROOT / "docs/architecture.md").read_text().partition("## The library")[2].partition("###")[0],
    re.MULTILINE,
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def layer(name):
    """The small modules beside the packages come before them all."""
    return LAYERS.index(name) if name in LAYERS else -1


def test_a_package_imports_only_those_above_it():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} | {"cli"} == set(LAYERS)
    upward = [
        f"{path} imports {name}"
        for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}
        for name in imports(path)
        if name.startswith("gridshard.")
        and layer(name.split(".")[1]) > layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_only_the_runner_knows_snakemake():
    knowing = {
        path for path in PACKAGE.rglob("*.py") if any(name.startswith("snakemake") for name in imports(path))
    }
    assert {path.parent.name for path in knowing} == {"runner"}


def test_the_map_of_a_plain_grid_does_not_import_scipy():
    program = """
import sys, numpy
from gridshard.audit.maps import Grid, Ground
Ground(Grid((3, 4), numpy.arange(3.0)[:, None], numpy.arange(4.0)[None]))
print("scipy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
