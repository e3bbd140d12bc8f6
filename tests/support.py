"""Writing input, building without Snakemake, and right answers worked out apart from the library."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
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
from gridshard import native
from gridshard.config.load import load_config, validate
from gridshard.config.root import Config
from gridshard.config.source import Source
from gridshard.pipeline.build import make_catalog, publish_target
from gridshard.pipeline.housekeeping import after_run, before_run
from gridshard.pipeline.targets import is_wanted, targets_of
from gridshard.pipeline.targets.report import Report
from gridshard.remote.access import grant, pass_on_to_jobs
from gridshard.sampling.sources import SourceBuilder
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.reader import FileReader
from gridshard.sources.files.scan import scan_source

ROOT = Path(__file__).parent.parent
CACHE = Path("results/work/gridshard-cache")
DRAWS_REPORTS = True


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


def series_of(files, **keys):
    """A source after any transforms."""
    source = validate(Source, {"files": files, **keys})
    builder = SourceBuilder({"s": source}, {"train": 1.0}, {"s": merge_headers(scan_source(source), source)})
    return builder.build("s").series


def quantities(files, **keys):
    return {channel.name: channel.quantity for channel in series_of(files, **keys).channels}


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
    """The config as a job gets it: through JSON, with its secrets in the environment."""
    config = load_config(settings) if isinstance(settings, Path) else validate(Config, settings)
    grant(config.access)
    pass_on_to_jobs()
    sent = validate(Config, json.loads(config.model_dump_json(by_alias=True, exclude_unset=True)))
    assert [target.key for target in targets_of(sent).values()] == [
        target.key for target in targets_of(config).values()
    ]
    return sent


def plan(settings):
    """Yields each target that a run would build, with its new catalog."""
    config, plans = loaded(settings), {}

    def statistics_of(reader):
        return (plans.get(reader.path) or reader.record).statistics

    before_run(config)
    for place in targets_of(config):
        targets = targets_of(config)  # anew, since the last target may have written this one's constants
        target = targets[place]
        if is_wanted(target, targets.values(), statistics_of) and target.why_stale():
            plans[target.path] = (catalog := make_catalog(target)).plan
            yield target, catalog


def run_job(target, job, threads=1):
    target.cache.run(job, target.cache.spec(job), threads)


def due_jobs(target, catalog):
    """In an order in which they can run."""
    due = {job.id: job.upstream for job in catalog.due_jobs(target.cache)}
    return [job for job in TopologicalSorter(due).static_order() if job in due]


def build(settings, threads=1):
    """What Snakemake does, in this process. Returns the rule of each job that built something."""
    ran, config = [], loaded(settings)
    for target, catalog in plan(settings):
        for job in due_jobs(target, catalog):
            run_job(target, job, threads)
            ran.append(job.rule)
        publish_target(target)
        ran.append(target.rule)
    after_run(config)
    if DRAWS_REPORTS and (report := Report(config)).why_stale():
        report.draw(report.output.work / "gridshard-figures")
    return ran


def build_and_count(wanted):
    """The stages that ran, and the steps that they read, apart from the report's and the look for markers."""
    with (
        mock.patch.object(FileReader, "read", autospec=True, side_effect=FileReader.read) as read,
        mock.patch("gridshard.audit.overview._frames", return_value=[]),
        mock.patch("gridshard.audit.spot_checks._steps_to_read", return_value=np.zeros(0, int)),
        mock.patch("gridshard.pipeline.plan.sources.refuse_markers_in_sample"),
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


def without_kernels():
    return mock.patch.object(native, "kernels", None)


def killed_before_change(number, settings, counts=lambda path: True):
    """Builds in a child that dies just before it moves or removes its n-th file. False if it got to the end.

    `counts` says which files those are, by the path that is moved to or removed.
    """
    if not (child := os.fork()):
        count = itertools.count()

        def die(event, paths):
            is_change = event in ("os.rename", "os.remove") and counts(str(paths[event == "os.rename"]))
            if is_change and next(count) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(die)
            build(settings)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0
