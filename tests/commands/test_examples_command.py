import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT

from gridshard.cli import main


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_has_every_example_and_nothing_that_a_run_left():
    clone = Path("clone")
    for folder in "envs", "profiles":
        (clone / folder).mkdir(parents=True)
    for name in "pyproject.toml", "hatch_build.py", "README.md", "Snakefile", ".gitignore":
        shutil.copy(ROOT / name, clone)
    shutil.copytree(ROOT / "src", clone / "src")
    shutil.copytree(ROOT / "workflow", clone / "workflow")
    main(["examples"])
    shutil.move("examples", clone)
    expected = files_in(clone / "examples")
    for left in "forecast/forecast.nc", "forecast/results/work/a.py", "workflow/.snakemake/scripts/a.py":
        (clone / "examples" / left).parent.mkdir(parents=True, exist_ok=True)
        (clone / "examples" / left).touch()

    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd=clone, env=os.environ | {"CC": "false"}, check=True)  # compiling takes long
    shutil.unpack_archive(*clone.glob("dist/*.whl"), "site", "zip")
    assert files_in(Path("site/gridshard/project/examples")) == expected
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    subprocess.run([sys.executable, "-m", "gridshard", "examples"], env=environment, check=True)
    assert files_in(Path("examples")) == expected


def test_every_example_is_copied_and_edits_are_kept():
    mine = Path("examples/forecast/config.yaml")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert main(["examples"]) == 0
    assert mine.read_text() == "mine"
    written = (path.relative_to(ROOT) for path in ROOT.glob("examples/**/*"))
    sources = [
        path
        for path in written
        if path.suffix in (".py", ".yaml", ".md") and not {"results", ".snakemake"} & set(path.parts)
    ]
    assert len(sources) > 50 and [path for path in sources if not path.exists()] == []
    assert Path("examples/workflow/Snakefile").exists()
