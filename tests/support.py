"""Writing input, building without Snakemake, and right answers worked out apart from the library."""

import functools
import json
import os
import runpy
import shutil
import subprocess
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from unittest import mock

import netCDF4
import numpy as np
import pytest
import yaml
from forked import run_module

import gridshard
from gridshard.config.load import load_config, validate
from gridshard.config.root import Config
from gridshard.config.source import Source
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.claim import clear_up_after_earlier_run
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import script_path
from gridshard.pipeline.targets import asked_statistics, report_is_up_to_date, targets_of
from gridshard.remote.access import pass_on_to_jobs
from gridshard.sampling.sources import SourceBuilder
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.reader import FileReader
from gridshard.sources.files.scan import scan_source

ROOT = Path(__file__).parent.parent


def noise(*shape, seed=0):
    return np.sinh(np.random.default_rng(seed).normal(size=shape)).astype("f4")


def write(path, variables, time=None, units="hours since 2000-01-01", calendar="standard", **options):
    """A CF file of (time, *extra, lat, lon) arrays.

    `extra` maps a dimension to (values, attributes); `attrs` a variable to its attributes; `scalars` a
    name to (value, attributes). Other options go to each variable. Values are stored as they are.
    """
    shape = max((values.shape for values in variables.values()), key=len)
    lat, lon = options.pop("lat", np.linspace(75, -75, shape[-2])), options.pop("lon", None)
    axes = {
        "time": (np.arange(shape[0]) * 6.0 if time is None else time, {"units": units, "calendar": calendar}),
        **options.pop("extra", {}),
        "lat": (lat, {"units": "degrees_north"}),
        "lon": (np.arange(shape[-1]) * 360 / shape[-1] if lon is None else lon, {"units": "degrees_east"}),
    }
    attrs, scalars = options.pop("attrs", {}), options.pop("scalars", {})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=options.pop("format", "NETCDF4")) as file:
        for name, (values, attributes) in (axes | scalars).items():
            values = np.asarray(values)
            if values.ndim:
                file.createDimension(name, len(values))
            file.createVariable(name, values.dtype, (name,) * values.ndim)[...] = values
            file[name].setncatts(attributes)
        for name, values in variables.items():
            dims = {2: ("lat", "lon"), 3: ("time", "lat", "lon")}.get(values.ndim, tuple(axes))
            own = dict(attrs.get(name, {}))
            variable = file.createVariable(
                name, values.dtype, dims, fill_value=own.pop("_FillValue", None), **options
            )
            variable[:] = values
            variable.setncatts(own)
    return path


def frames(files, **keys):
    """(time, channel, y, x) of a source without members."""
    return gridshard.open_source(files, **keys).values[:, 0]


def quantities(files, **keys):
    """Each channel's quantity, after any transforms."""
    source = validate(Source, {"files": files, **keys})
    builder = SourceBuilder({"s": source}, {"train": 1.0}, {"s": merge_headers(scan_source(source), source)})
    return {each.name: each.quantity for each in builder.build("s").series.channels}


def with_bounds(path, bounds, axis="time"):
    """Give an axis bounds, of (step, 2)."""
    with netCDF4.Dataset(path, "a") as file:
        file.createDimension(f"{axis}_ends", 2)
        file.createVariable(f"{axis}_bounds", "f8", (axis, f"{axis}_ends"))[:] = bounds
        file[axis].bounds = f"{axis}_bounds"
    return path


def config(dataset, files="a.nc", splits=None, **source):
    return {"sources": {"s": {"files": files, **source}}, "splits": splits, "datasets": {"d": dataset}}


def pairs(**keys):
    return {"kind": "pairs", "patch": [4, 6], "per_step": 3, "max_lag": 2} | keys


def windows(fields=None, **keys):
    """In time order and physical units."""
    return {
        "kind": "windows",
        "fields": fields or {"x": {}},
        "normalize": {"method": "none"},
        "shuffle": False,
    } | keys


def loaded(settings):
    return load_config(settings) if isinstance(settings, Path) else validate(Config, settings)


@functools.cache
def script(name):
    """The `main` of a rule's script."""
    return runpy.run_path(str(script_path(name)))["main"]


def catalog_of(target):
    whole = target.config
    pass_on_to_jobs()
    own = targets_of(validate(Config, target.settings | {"output": whole.output}))[target.kind, target.name]
    time_mean = list(filter(whole.wants_time_mean, target.sources))
    area_bins = list(filter(whole.wants_area_weights, target.sources))
    script("catalog")(own, time_mean, area_bins, list(filter(whole.stores_computed_train, target.sources)), 1)
    return Catalog.read(target.catalog_path)


def plan(settings):
    """Catalogs each target that is not up to date, and yields it with its catalog."""
    whole = loaded(settings)
    wanted = [
        name
        for name, source in whole.sources.items()
        if source.statistics or targets_of(whole)["sources", name].was_damaged
    ]
    for name in whole.datasets:
        target = targets_of(whole)["datasets", name]
        if target.is_up_to_date:
            wanted += target.published.provenance.fitted_sources
        else:
            wanted += (catalog := catalog_of(target)).fitted_sources
            yield target, catalog
    for target in (targets_of(whole)["sources", name] for name in dict.fromkeys(wanted)):
        if not target.is_up_to_date:
            yield target, catalog_of(target)


def run_job(target, job, threads=1):
    paths = target.paths
    outputs = [target.path] if job.stage == "merge" else paths.outputs(job)
    name = "fit" if job.stage in ("weights", "climatology") else job.stage
    threaded = name in ("store", "fit", "moments", "sample", "shard")
    script(name)(paths.spec(job), *outputs, *[threads] * threaded)


def build(settings, threads=1):
    """What the workflow does, in this process. Returns the stage of each job that built something."""
    ran, whole = [], loaded(settings)
    paths = OutputPaths.of(whole)
    clear_up_after_earlier_run(paths)
    for target, catalog in plan(settings):
        due = catalog.jobs(paths, only_due=True)
        for job in TopologicalSorter({each.id: each.upstream for each in due.values()}).static_order():
            if job in due:
                run_job(target, job, threads)
                ran.append(job.stage)
        if target.kind == "datasets":
            script("manifest")(target.catalog_path, paths.result(catalog.last_job), target.path)
            ran.append("manifest")
    if not report_is_up_to_date(whole):
        manifests = [paths.dataset(name) / "manifest.json" for name in whole.datasets]
        script("report")(paths.report, paths.figures, manifests, asked_statistics(whole))
    return ran


def build_and_count(wanted):
    """The stages that ran, and the steps that they read, apart from the maps and the look for markers."""
    with (
        mock.patch.object(FileReader, "read", autospec=True, side_effect=FileReader.read) as read,
        mock.patch("gridshard.audit.overview._frames", return_value=[]),
        mock.patch("gridshard.pipeline.planned_sources.refuse_markers_in_sample"),
    ):
        ran = build(wanted)
    return set(ran), sum(len(call.args[1]) for call in read.call_args_list)


def flip(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    at = len(content) // 2
    # In JSON, a float's seventeenth digit may change and still spell the same number.
    while path.suffix == ".json" and content[at - 8 : at + 1].isdigit():
        at -= 1
    content[at] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as decay would


def dataset_files(output="results"):
    """The content of all that is published."""
    paths = (path for folder in ("datasets", "sources") for path in Path(output, folder).rglob("*"))
    return {str(path.relative_to(output)): path.read_bytes() for path in paths if path.is_file()}


def samples(split="train", name="d", output="results"):
    return list(gridshard.open(f"{output}/datasets/{name}", split, records=True))


def whole(data, **keys):
    """All of a dataset as one batch, in stored order."""
    return next(data.batches(len(data), shuffle=False, **keys))


def manifest(name="d"):
    return json.loads(Path(f"results/datasets/{name}/manifest.json").read_text())


def moments(source="s"):
    return json.loads(Path(f"results/sources/{source}/moments.json").read_text())["channels"]


def shard_bytes(pattern="*", output="results"):
    return {
        path.name: path.read_bytes()
        for path in sorted(Path(output, "datasets/d").glob(f"{pattern}.tfrecords"))
    }


def as_tensorflow_reads(paths, codec="ZLIB"):
    import tensorflow as tf

    records = []
    for raw in tf.data.TFRecordDataset(sorted(map(str, paths)), codec):
        features = tf.train.Example.FromString(raw.numpy()).features.feature
        records.append(
            {key: list(getattr(each, each.WhichOneof("kind")).value) for key, each in features.items()}
        )
    return records


def command(*arguments, settings=None):
    if settings:
        Path("my.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return run_module("gridshard", *arguments)


def cdo(operators, *paths, environment=None):
    if not shutil.which("cdo"):
        pytest.skip("cdo is not installed")
    subprocess.run(
        ["cdo", "-s", *operators.split(), *paths], check=True, env=os.environ | (environment or {})
    )


@contextmanager
def refused(*words):
    with pytest.raises(gridshard.GridshardError) as caught:
        yield
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)
    assert len(str(caught.value).splitlines()) <= 12


def warned(pattern):
    return pytest.warns(gridshard.GridshardWarning, match=pattern)


def zscore(values, train):
    """Of (time, channel, y, x)."""
    train = train.astype("f8")
    return (values - np.nanmean(train, (0, 2, 3), keepdims=True)) / np.nanstd(train, (0, 2, 3), keepdims=True)


def log1p(values, train, alpha=0.2):
    def squashed(x):
        z = zscore(x, train)
        return np.sign(z) * np.log1p(alpha * np.abs(z))

    return zscore(squashed(values), squashed(train))


def patch_of(frame, sample, height, width):
    """Of (..., y, x)."""
    rows = frame.take(range(sample["row"], sample["row"] + height), -2)
    return rows.take(range(sample["col"], sample["col"] + width), -1, mode="wrap")


def close(found, expected, tolerance=1e-5):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def same(found, expected):
    np.testing.assert_array_equal(found, np.asarray(expected, "f4"), strict=True)


def preprocessor(settings):
    build(settings)
    gridshard.open("results/datasets/d").save_preprocessor("model.gridshard")
    return gridshard.load_preprocessor("model.gridshard")


def persistence(inputs):
    return inputs["x"][:, -1]
