"""What `gridshard run` leaves out of Snakemake's start. Each test needs a fresh Python."""

import subprocess
import sys
from pathlib import Path

import yaml
from support import config, noise, pairs, write


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_plugin_gets_the_real_pandas_when_it_first_uses_it():
    program = """
import sys
from gridshard.commands.quick_imports import pandas_put_off
with pandas_put_off():
    from snakemake_executor_plugin_slurm import efficiency_report
print("pandas" in sys.modules, efficiency_report.parse_maxrss("2G"))
import pandas
print(efficiency_report.pd.DataFrame is pandas.DataFrame)
"""
    assert python("-c", program).stdout.split() == ["False", "2048.0", "True"]


def test_a_local_build_does_not_import_pandas():
    write("a.nc", {"a": noise(6, 4, 8)})
    Path("c.yaml").write_text(yaml.safe_dump(config(pairs())))
    lines = python("-X", "importtime", "-m", "gridshard", "run", "c.yaml", "--verbose").stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert {"snakemake.cli", "gridshard.pipeline.declared"} <= imported and "pandas.core" not in imported


def test_the_map_of_a_plain_grid_does_not_import_scipy():
    program = """
import sys, numpy
from gridshard.audit.maps import Grid, Ground
Ground(Grid((3, 4), numpy.arange(3.0)[:, None], numpy.arange(4.0)[None]))
print("scipy" in sys.modules)
"""
    assert python("-c", program).stdout == "False\n"


def test_another_snakefile_has_pandas():
    write("a.nc", {"a": noise(6, 4, 8)})
    Path("c.yaml").write_text(yaml.safe_dump(config(pairs())))
    Path("Own").write_text("import pandas\nrule own:\n    output: touch('own')\n")
    python("-m", "gridshard", "run", "c.yaml", "own", "--snakefile", "Own")
    assert Path("own").exists()
