"""gridshard removes and overwrites only what it made."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import build, command, config, dataset_files, noise, pairs, refused, samples, write

from gridshard.cli import main
from gridshard.stats.export import export_statistics

FOLDER = Path("results/datasets/d")
MEASURED = Path("results/sources/s/moments.json"), Path("results/sources/s/time_mean.npy")
MINE = '{"fitted_on": "my own data"}'


def settings(**keys):
    return config(pairs(**keys), statistics={"time_mean": True})


def put(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(MINE)


def intact(*names):
    return all(Path(name).read_text() == MINE for name in names)


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    write("a.nc", {"a": noise(8, 6, 12)})


@pytest.mark.parametrize(
    "name",
    [
        "datasets/d/manifest.json",
        "datasets/d/normalization.json",
        "datasets/d/train.00003-of-00064.tfrecords",
        "datasets/d/grids/s.latitude.npy",
        "sources/s/moments.json",
        "sources/s/time_mean.npy",
        "report.html",
    ],
)
def test_a_file_in_the_way_is_refused(name):
    put(f"results/{name}")
    with refused(name, "Move it"):
        build(settings())
    main(["verify"])
    assert intact(f"results/{name}")


@pytest.mark.parametrize("name", ["report.html", "datasets/d/manifest.json"])
def test_snakemake_does_not_get_to_delete_one(name):
    put(name)
    done = command("run", "my.yaml", settings=config(pairs(normalize={"method": "none"})) | {"output": "."})
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and name in done.stderr
    assert intact(name)


def test_files_beside_gridshards_outlast_every_command():
    names = [
        *(f"work/{name}" for name in ("errors/a.txt", "figures/a.svg", "logs/report.log", "slurm-name")),
        *(f"work/{name}" for name in ("logs/manifest/d.log", "specs/a/b.spec", "headers/a.pickle")),
        *(f"datasets/d/{name}" for name in ("index/mine.npy", "grids/mask.npy", ".notes.partial")),
        *("datasets/theirs/manifest.json", "sources/s/store/mine.npy", "work/catalog/a/b/c.json"),
    ]
    put(*names)
    build(settings(format="memmap") | {"output": "."})
    done = command("run", "my.yaml", "--forceall", settings=settings(shards=2) | {"output": "."})
    assert done.returncode == 0, done.stderr
    assert main(["verify", "."]) == main(["clean", "."]) == main(["clean", "my.yaml"]) == 0
    assert intact(*names)


def test_statistics_of_the_users_are_not_taken_for_stale_ones():
    put(*MEASURED)
    build(config(pairs(normalize={"method": "none"})))
    assert intact(*MEASURED)


def test_files_that_come_after_the_build(capsys):
    build(settings())
    put(stray := FOLDER / "eval.00000-of-00001.tfrecords")
    assert main(["verify"]) == 1 and f"{stray} is not in the manifest" in capsys.readouterr().out
    with refused(stray.name):
        build(settings(seed=1))
    assert intact(stray) and len(samples()) == 18
    stray.unlink()
    with Path("results/report.html").open("a") as page:
        page.write("<p>My notes</p>")
    with refused("report.html", "edited"):
        build(settings(seed=1))


@pytest.mark.parametrize("lost", ["manifest.json", ".gridshard-files.json"])
def test_its_own_files_are_still_known_without(lost):
    build(settings(shards=3))
    shutil.rmtree("results/work")
    (FOLDER / lost).write_bytes(b"\0")
    build(settings(shards=2))
    build(settings(shards=2) | {"output": "clean"})
    assert dataset_files() == dataset_files("clean")


def test_an_export_replaces_only_an_earlier_export():
    build(settings())
    put("theirs/mins.npy")
    with refused("theirs/mins.npy", "another folder"):
        export_statistics(*MEASURED, Path("theirs"), False)
    assert [path.name for path in Path("theirs").iterdir()] == ["mins.npy"] and intact("theirs/mins.npy")
    export_statistics(*MEASURED, Path("ours"), False)
    plain = np.load("ours/global_stds.npy")
    export_statistics(*MEASURED, Path("ours"), True)
    assert np.load("ours/global_stds.npy") != plain
