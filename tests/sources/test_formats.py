import fcntl
import gzip
import io
import itertools
import os
import subprocess
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from support import build, close, config, frames, noise, pairs, refused, same, samples, windows, write

import gridshard
from gridshard import limits
from gridshard.config.source import Source
from gridshard.sources import slabs
from gridshard.sources.files import copies, reader, scan
from gridshard.sources.formats import hdf5_reader
from gridshard.sources.formats.netcdf3 import implied_size

BARE = {"array": "data", "axes": ["time", "y", "x"]}
VALUES = noise(6, 16, 32)


def write_bare(path, values=VALUES, **options):
    with h5py.File(path, "w", userblock_size=options.pop("userblock_size", None)) as file:
        file.create_dataset("data", data=values, **options)


@pytest.mark.parametrize("plugin", ["Blosc", "Blosc2", "LZ4", "Zstd", "Bitshuffle", "BZip2"])
def test_plugin_filters_whatever_the_suffix(plugin):
    write_bare("a.txt", chunks=(1, 16, 32), userblock_size=1024, **getattr(hdf5plugin, plugin)())
    same(frames("a.txt", **BARE)[:, 0], VALUES)


def test_a_filter_that_is_not_installed_is_named():
    write_bare("a.h5", compression=39_999, allow_unknown_filter=True)
    with refused("a.h5", "filter 39999"):
        frames("a.h5", **BARE)


@pytest.fixture
def virtual():
    Path("in").mkdir()
    layout = h5py.VirtualLayout(VALUES.shape, "f4")
    for n in 0, 1:
        write_bare(f"in/{n}.h5", VALUES[3 * n : 3 * n + 3], chunks=(1, 16, 32))
        layout[3 * n : 3 * n + 3] = h5py.VirtualSource(f"{n}.h5", "data", (3, 16, 32))
    with h5py.File("in/all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    return config(windows(), "in/all.h5", **BARE)


def test_a_virtual_datasets_parts_are_watched(virtual):
    build(virtual)
    write_bare("in/1.h5", -VALUES[3:])
    build(virtual)
    same(np.concatenate([each["x"][0] for each in samples()]), np.concatenate([VALUES[:3], -VALUES[3:]]))


@pytest.mark.parametrize(
    "harm", [os.remove, lambda path: os.truncate(path, 900), lambda path: write_bare(path, VALUES[:2])]
)
def test_a_virtual_dataset_with_a_lost_part(virtual, harm):
    build(virtual)
    harm("in/1.h5")
    with refused("all.h5", "1.h5"):
        build(virtual)


def write_grib(path, edition, messages):
    import eccodes

    with open(path, "wb") as file:
        for keys, values in messages:
            handle = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
            grid = {"Nj": 3, "Ni": 4, "iDirectionIncrementInDegrees": 30, "jDirectionIncrementInDegrees": 60}
            for name, first, last in ("latitude", 60, -60), ("longitude", 0, 90):
                grid |= {f"{name}OfFirstGridPointInDegrees": first, f"{name}OfLastGridPointInDegrees": last}
            for key, value in (
                grid | {"dataDate": 20200101, "dataTime": 0, "bitsPerValue": 24} | keys
            ).items():
                eccodes.codes_set(handle, key, value)
            eccodes.codes_set(handle, "missingValue", 1e9)
            eccodes.codes_set(handle, "bitmapPresent", int(np.isnan(values).any()))
            eccodes.codes_set_values(handle, np.nan_to_num(values.astype("f8"), nan=1e9).ravel())
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)


@pytest.mark.parametrize("edition", [1, 2])
def test_grib(edition):
    values = np.arange(96.0).reshape(2, 4, 3, 4) + 9990  # 9999 is eccodes' own mark for missing
    values[1, 2, 0, 1] = np.nan
    channels = [{"shortName": name, "level": level} for name in "zt" for level in (500, 850)]
    write_grib(
        "a.dat",
        edition,
        [(keys | {"dataTime": 600 * t}, values[t, c]) for t in (1, 0) for c, keys in enumerate(channels)],
    )
    view = gridshard.open_source("a.dat")
    assert view.channel.values.tolist() == ["z_500", "z_850", "t_500", "t_850"]
    assert view.latitude.values.tolist() == [60, 0, -60] and str(view.time.values[1]) == "2020-01-01T06:00:00"
    close(view.values[:, 0], values, 1e-7)
    assert os.listdir() == ["a.dat"]
    os.truncate("a.dat", os.path.getsize("a.dat") - 70)
    with refused("a.dat", "truncated"):
        frames("a.dat")


def test_grib_forecasts_have_leads_unless_they_are_a_reanalysis():
    values = noise(2, 2, 3, 4)
    messages = [
        ({"dataTime": 1200 * t, "step": 6 * (s + 1), "level": 500, "shortName": "t"}, values[t, s])
        for t in (0, 1)
        for s in (0, 1)
    ]
    write_grib("a.grib", 1, messages)
    assert gridshard.open_source("a.grib").channel.values.tolist() == ["t_500_6h", "t_500_12h"]
    close(frames("a.grib", axes={"time": "valid_time"}), values.reshape(4, 1, 3, 4))
    write_grib("a.grib", 1, [(keys | {"marsClass": "ea"}, each) for keys, each in messages])
    close(frames("a.grib"), values.reshape(4, 1, 3, 4))
    write_grib("a.grib", 1, messages * 2)  # twins, as in the first hours of GFS
    assert frames("a.grib").shape == (2, 2, 3, 4)
    write_grib("a.grib", 1, [*messages, (messages[0][0], values[1, 1])])
    with refused("two messages", "duplicates"):
        frames("a.grib")


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(version):
    values = np.where(VALUES > 2, np.nan, np.round(VALUES.clip(0), 2))
    with xarray.open_dataset(write("a.nc", {"a": values, "b": values})) as dataset:
        encoding = {
            "a": {"_FillValue": -999.0, "chunks": (4, 8, 8)},
            "b": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -1},
        }
        dataset.drop_encoding().to_zarr("store", zarr_format=version, encoding=encoding, consolidated=False)
    close(frames("store"), np.stack([values, values], 1), 1e-6)


@pytest.mark.parametrize("name, module, magic", [("grib", "eccodes", b"GRIB\0\0\0\2"), ("zarr", "zarr", b"")])
def test_a_missing_extra_names_its_install_command(monkeypatch, name, module, magic):
    Path("zarr").mkdir()
    Path("zarr/zarr.json" if name == "zarr" else "grib").write_bytes(magic)
    monkeypatch.setitem(sys.modules, module, None)
    for each in [each for each in sys.modules if each.startswith(f"gridshard.sources.formats.{name}")]:
        monkeypatch.delitem(sys.modules, each)
    with refused("pip install", module):
        frames(name)


def test_all_bad_files_are_listed_at_once():
    whole = Path(write("good.nc", {"a": VALUES})).read_bytes()
    classic = Path(write("classic.nc", {"a": VALUES}, format="NETCDF3_CLASSIC")).read_bytes()
    with zipfile.ZipFile("zipped.nc", "w") as archive:
        archive.writestr("data.nc", whole)
    bad = {
        "classic": classic[:-4],
        "cut": whole[:-100],
        "empty": b"",
        "gzipped": gzip.compress(whole),
        "login": b"<!DOCTYPE html>",
        "text": b"1,2",
    }
    for name, content in bad.items():
        Path(f"{name}.nc").write_bytes(content)
    Path("link.nc").symlink_to("nowhere")
    with refused(
        "8 files",
        "classic.nc: it is truncated",
        "cut.nc: it is truncated",
        "empty.nc: it is empty",
        "gzipped.nc: it is compressed with gzip",
        "login.nc: it is a web page",
        "text.nc: it is not",
        "link.nc: it cannot be opened",
        "zipped.nc: it is a zip",
    ):
        frames("*.nc")
    with refused("no file matches nothing/*.nc"):
        frames(["good.nc", "nothing/*.nc"])


def test_a_damaged_chunk_names_its_file():
    write_bare("a.h5", chunks=(1, 16, 32), compression="gzip")
    with h5py.File("a.h5") as file, open("a.h5", "r+b") as raw:
        raw.seek(file["data"].id.get_chunk_info(3).byte_offset + 50)
        raw.write(b"\xff" * 50)
    with refused("a.h5", "damaged"):
        frames("a.h5", **BARE)


@given(
    st.sampled_from(["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]),
    st.lists(
        st.tuples(st.sampled_from(["i1", "i2", "f4", "f8"]), st.booleans(), st.integers(1, 5)),
        min_size=1,
        max_size=4,
    ),
    st.integers(1, 4),
    st.text("abc", max_size=7),
)
def test_a_classic_header_implies_where_the_last_value_ends(format, variables, records, note):
    with netCDF4.Dataset("a.nc", "w", format=format) as file:
        file.note = note
        file.createDimension("time", None)
        for n, (dtype, grows, size) in enumerate(variables):
            file.createDimension(f"d{n}", size)
            variable = file.createVariable(f"v{n}", dtype, ("time", f"d{n}")[not grows :])
            variable.setncatts({"note": note, "numbers": np.int16([1, 2, 3])})
            variable[:] = np.frombuffer(b"\x55" * 8 * size * records, dtype)[: size * records].reshape(
                records, size
            )[0 if not grows else slice(None)]
    content = Path("a.nc").read_bytes()
    assert implied_size(io.BytesIO(content), len(content)) == content.rindex(b"\x55") + 1


def test_a_locked_file_is_read_whichever_library_was_loaded_first():
    write("a.nc", {"a": VALUES})
    script = "import netCDF4, h5py, gridshard; print(gridshard.open_source('a.nc').values.size)"
    environment = {key: value for key, value in os.environ.items() if key != "HDF5_USE_FILE_LOCKING"}
    with open("a.nc") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert (
            subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
            == f"{VALUES.size}\n"
        )


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_threads_may_open_and_read_at_once(format):
    write("a.nc", {"a": VALUES}, format=format)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(frames, ["a.nc"] * 24):
            same(found[:, 0], VALUES)


@pytest.fixture
def decoded(monkeypatch):
    """How often each chunk is decoded."""
    counts, read = Counter(), hdf5_reader.LocalHdf5Reader.read

    def counted(self, stored, box, out):
        spans = (
            range(part.start // size, (part.stop - 1) // size + 1)
            for part, size in zip(box, stored.chunks, strict=True)
        )
        counts.update(itertools.product(*spans))
        return read(self, stored, box, out)

    monkeypatch.setattr(hdf5_reader.LocalHdf5Reader, "read", counted)
    for module in reader, slabs:
        monkeypatch.setattr(module, "SLAB_BYTES", 3000)
    return counts


@pytest.mark.parametrize("chunks", [(1, 1, 1, 8, 16), (7, 1, 2, 4, 4), (1, 3, 1, 8, 16), (40, 3, 2, 8, 16)])
@pytest.mark.parametrize(
    "dataset", [pairs(per_step=9, max_lag=11), windows({"x": {"offsets": [-3, 0]}, "y": {"offsets": [9]}})]
)
def test_a_job_decodes_each_chunk_once(decoded, chunks, dataset):
    write_bare("a.h5", noise(40, 3, 2, 8, 16), chunks=chunks)
    ran = build(
        config(
            dataset | {"normalize": {"method": "none"}},
            "a.h5",
            array="data",
            axes=["time", "member", "channel", "y", "x"],
        )
    )
    assert ran.count("sample") == 1 and set(decoded.values()) == {1}


@pytest.mark.parametrize("chunks", [(60, 16, 32), (60, 3, 5)])
def test_chunks_along_time_are_decoded_once_for_all_jobs(decoded, monkeypatch, chunks):
    monkeypatch.setattr(copies, "_TILE_BYTES", 9000)
    values = noise(60, 16, 32)
    write_bare("a.h5", values, chunks=chunks, compression="gzip")
    dataset = windows(normalize={"method": "minmax"})
    ran = build(
        config(dataset, "a.h5", **BARE, scale={"c0": -2}, crop={"rows": [2, 13], "cols": [29, 7]})
        | {"block_size": "4KB"}
    )
    assert ran.count("sample") > 5 and ran.count("store") == 1 and set(decoded.values()) == {1}
    expected = -2 * values[:, 2:13][:, :, np.r_[29:32, 0:7]]
    close(
        np.concatenate([each["x"][0] for each in samples()]), (expected - expected.min()) / np.ptp(expected)
    )


def test_only_new_and_changed_files_are_scanned_again(monkeypatch):
    for n in range(70):
        write(f"{n:02d}.nc", {"a": VALUES[:1]}, [6.0 * n])
    source = Source(files=["*.nc"])
    first = scan.scan_source(source, Path("cache"), workers=2)
    assert [each.variables[0].time.values[0] for each in first] == [946684800 + 21600 * n for n in range(70)]
    seen, detect = [], scan.detect
    monkeypatch.setattr(scan, "detect", lambda path: seen.append(path) or detect(path))
    os.utime("07.nc", (1e9, 1e9))
    write("70.nc", {"a": VALUES[:1]}, [420.0])
    assert len(scan.scan_source(source, Path("cache"))) == 71 and seen == ["07.nc", "70.nc"]


@pytest.mark.parametrize(
    "shape, dataset, words",
    [
        ((2, 1, 20_000, 20_000), pairs(), ["cells per frame", "limit", "files into smaller regions"]),
        ((2, 20_000, 4, 8), pairs(), ["20,000", "limit"]),
        ((2, 5_000, 1_000, 1_000), pairs(), ["20 GB", "limit"]),
        ((10**9, 1, 4, 8), pairs(), ["1,000,000,000", "limit"]),
        ((1_000, 1, 4, 8), pairs(per_step=10**6), ["998,000,000 samples", "limit"]),
        ((2, 518, 721, 1440), windows(), ["2.15 GB", "2 GiB", "memmap"]),
    ],
)
def test_limits_are_known_from_the_header(shape, dataset, words):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", shape, "f4", chunks=(1, 1, 4, 8))
    with refused(*words):
        build(config(dataset, "a.h5", array="data", axes=["time", "channel", "y", "x"]))


def test_too_many_files(monkeypatch):
    monkeypatch.setattr(limits, "FILES", 2)
    for n in range(3):
        Path(f"{n}.nc").touch()
    with refused("more than 2 files"):
        frames("*.nc")


def test_grib_files_may_share_out_their_messages_in_any_way():
    values = noise(2, 2, 3, 4)
    messages = [({"dataTime": 600 * t, "level": (500, 850)[c]}, values[t, c]) for t in (0, 1) for c in (0, 1)]
    write_grib("a.grib", 2, messages[:3])
    write_grib("b.grib", 2, messages[3:])
    close(frames("*.grib"), values)


def test_the_view_reads_netcdf_3_under_xarrays_lock():
    write("a.nc", {"a": noise(3, 6, 12)}, format="NETCDF3_CLASSIC")
    view = gridshard.open_source("a.nc")
    with ThreadPoolExecutor(1) as pool:
        with xarray.backends.locks.NETCDFC_LOCK:
            reading = pool.submit(view.to_numpy)
            assert not wait([reading], 0.5).done
        same(reading.result()[:, 0, 0], noise(3, 6, 12))
