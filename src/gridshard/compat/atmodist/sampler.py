"""`DataSampler`: its arguments, its geometry and its statistics."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.compat.atmodist.records import FEATURES, write_shards
from gridshard.config.datasets import Pairs, Superres
from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.errors import GridshardError, unknown, warn, whole_number
from gridshard.files import read_json, write_json
from gridshard.sampling.patches import Placement
from gridshard.sampling.splits import split_source
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.series import Series
from gridshard.stats.fit import after_log1p
from gridshard.stats.measure import measure
from gridshard.stats.sketch import Sketch, SketchOptions
from gridshard.threads import usable_cores

# Statistics of ERA5 divergence and vorticity. AtmoDist's evaluation code denormalizes with these numbers.
_BUILT_IN: dict[str, Any] = {
    "mean": [1.9464334e-08, 2.0547947e-07],
    "std": [2.8568757e-05, 5.081943e-05],
    "mean_log1p": [0.0008821452, 0.00032483143],
    "std_log1p": [0.15794525, 0.16044095],
}
_ALPHA = 0.2


class DataSampler:
    """Cuts an HDF5 array into TFRecord shards.

    The attributes `mean`, `std`, `mean_log1p` and `std_log1p` start as AtmoDist's own statistics. Set one to
    None to have it fitted.

    Args:
        mode: "rplearn" for pairs of patches, or "stengel-train" or "stengel-eval" for super-resolution.
        infile: An HDF5 file whose array `data` has the axes (channel, time, y, x).
        outfile: The shards' path, with `{}` for their number. None gives AtmoDist's own names.
        patch_size: The height and width of a patch.
        n_patches: Patches for each time step. With 0, samples are whole frames.
        T_max: The largest number of steps between the two patches of a pair.
        lat_range: The range of a patch's centre, in degrees from the North Pole.
        long_range: The range of a patch's left edge, in degrees east.
        n_files: The number of shards.
        gzip: Compress the shards. As in AtmoDist, that means ZLIB.
        shuffle: Shuffle the samples across all shards.
        K: For "stengel-train": how many times coarser the coarse patch is.
        seed: The seed of the random draws.
        periodic: Let patches wrap around the globe.

    Example:
        sampler = DataSampler("rplearn", "train.hdf5", "train.{}.tfrecords", (160, 160), 20, T_max=31)
        sampler.run()
    """

    def __init__(
        self,
        mode: str,
        infile: str | os.PathLike[str],
        outfile: str | os.PathLike[str] | None,
        patch_size: Sequence[int],
        n_patches: int,
        T_max: int | None = None,
        lat_range: Sequence[float] = (0.0, 180.0),
        long_range: Sequence[float] = (0.0, 360.0),
        n_files: int = 8,
        gzip: bool = True,
        shuffle: bool = True,
        K: int = 4,
        *,
        seed: int = 0,
        periodic: bool = True,
    ) -> None:
        self.mode, self.infile, self.outfile, self.n_files = mode, infile, outfile, n_files
        self.patch_size, self.n_patches, self.T_max, self.K = tuple(patch_size or ()), n_patches, T_max, K
        self.lat_range, self.long_range, self.periodic = lat_range, long_range, periodic
        self.gzip, self.shuffle, self.seed = gzip, shuffle, seed
        self.log1p_norm, self.z_norm, self.alpha = True, False, _ALPHA
        self.mean: Any = list(_BUILT_IN["mean"])
        self.std: Any = list(_BUILT_IN["std"])
        self.mean_log1p: Any = list(_BUILT_IN["mean_log1p"])
        self.std_log1p: Any = list(_BUILT_IN["std_log1p"])
        self.n_processed = 0
        self.N: int | None = None
        self._fitted = False
        self._dataset()
        self._paths()

    def calc_moments(self) -> None:
        """Fit the statistics that are None and those that depend on them, in one pass. All become float32.

        Example:
            sampler.mean = None
            sampler.calc_moments()
        """
        series = self._series()
        used = list(_BUILT_IN)[: 4 if self.log1p_norm else 2 if self.z_norm else 0]
        if self.mean is None or (self.std is None and self._is_built_in("mean")):
            self.mean = self.std = None
        if self.std is None or self.mean_log1p is None or self.std_log1p is None:
            self.mean_log1p = self.std_log1p = None
        if lacking := [name for name in used if getattr(self, name) is None]:
            self._fit(measure(series, 0, SketchOptions(traces=False), usable_cores()).sketches, lacking)
        for name in used:
            values = np.asarray(getattr(self, name), np.float32)
            if values.size != len(series.channels):
                raise GridshardError(
                    f"{self.infile} has {len(series.channels)} channels, "
                    f"and `{name}` has {values.size} values. "
                    "Give one per channel, or set `mean` to None to fit them."
                )
            if not np.isfinite(values).all() or (name.startswith("std") and (values <= 0).any()):
                raise GridshardError(
                    f"`{name}` is {values}, but each value must be finite, and a standard deviation above 0. "
                    f"Correct it, or look for a constant or empty channel in {self.infile}."
                )
            setattr(self, name, values.ravel())
        changed = self.alpha != _ALPHA or not (self._is_built_in("mean") and self._is_built_in("std"))
        if self.log1p_norm and changed and self._is_built_in("std_log1p"):
            raise GridshardError(
                "you have changed `mean`, `std` or `alpha`, but `mean_log1p` and `std_log1p` are still "
                "AtmoDist's, which fit only its own values of those. Set both to None to fit them, or give "
                "your own."
            )

    def preprocess(self, arr: np.ndarray) -> np.ndarray:
        """Return an array normalized, in float32. A subclass may override this.

        Args:
            arr: Physical values, with the channel as the last axis.

        Example:
            normalized = sampler.preprocess(patch)
        """
        values = np.asarray(arr, np.float32)
        if not (self.log1p_norm or self.z_norm):
            return values
        z = (values - self._constant("mean", values)) / self._constant("std", values)
        if not self.log1p_norm:
            return z
        squashed = np.copysign(np.log1p(np.float32(self.alpha) * np.abs(z)), z)
        return (squashed - self._constant("mean_log1p", values)) / self._constant("std_log1p", values)

    def run(self) -> None:
        """Write the shards and, if any statistic was fitted, `NAME.moments.json` beside them.

        Example:
            sampler.run()
        """
        dataset, paths, series = self._dataset(), self._paths(), self._series()
        self.N, placement = len(series), Placement()
        rows = self._cells("lat_range", series.grid.shape[0], 180)
        cols = self._cells("long_range", series.grid.shape[1], 360)
        if dataset.patch:
            half = dataset.patch[0] // 2
            placement = Placement(
                dataset.patch, dataset.per_step, rows=(rows[0] - half, rows[1] - half), cols=cols
            )
        else:
            series = self._series(crop={"rows": rows, "cols": cols})
        self.calc_moments()
        source = split_source("data", series, {"train": 1.0})
        self.n_processed += write_shards(source, dataset, placement, self.mode, self.preprocess, paths)
        if self._fitted:
            stem = re.sub(r"[._-]?\{[^}]*\}", "", Path(self._template()).stem)
            self.save_moments(paths[0].with_name(f"{stem}.moments.json"))

    def save_moments(self, path: str | os.PathLike[str]) -> None:
        """Save `alpha` and the four statistics as JSON.

        Args:
            path: The file to write.

        Example:
            sampler.save_moments("train.moments.json")
        """
        values = {name: getattr(self, name) for name in ("alpha", *_BUILT_IN)}
        write_json(Path(path), {name: np.asarray(constant).tolist() for name, constant in values.items()})

    def load_moments(self, path: str | os.PathLike[str]) -> None:
        """Load the statistics that another run saved, so that evaluation data uses those of training.

        Args:
            path: A file that `run` or `save_moments` wrote.

        Example:
            sampler.load_moments("train.moments.json")
        """
        try:
            saved = read_json(Path(path))
            vars(self).update({name: saved[name] for name in ("alpha", *_BUILT_IN)})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise GridshardError(
                f"{path} holds no statistics ({error}). Name the NAME.moments.json that `run` or "
                "`save_moments` wrote."
            ) from None

    def _fit(self, sketches: list[Sketch], names: list[str]) -> None:
        if re.search("eval|valid|test", Path(self.infile).name):
            warn(
                f"fitting statistics on {self.infile}, whose name suggests evaluation data. To use those of "
                "the training data, call `load_moments` first."
            )
        if not all(sketch.plain.std for sketch in sketches):
            raise GridshardError(
                f"a channel of {self.infile} is constant or empty, so its statistics cannot be fitted. Set "
                "`mean`, `std`, `mean_log1p` and `std_log1p` yourself."
            )
        for name in {"mean", "std"}.intersection(names):
            setattr(self, name, [getattr(sketch.plain, name) for sketch in sketches])
        if "mean_log1p" in names:  # these two are only ever fitted together
            means, stds = (self._constant(name, np.empty(len(sketches))).tolist() for name in ("mean", "std"))
            after = [after_log1p(*fitted, self.alpha) for fitted in zip(sketches, means, stds, strict=True)]
            self.mean_log1p, self.std_log1p = (
                [moments.mean for moments in after],
                [moments.std for moments in after],
            )
        self._fitted = True

    def _constant(self, name: str, values: np.ndarray) -> np.ndarray:
        if getattr(self, name) is None:
            raise GridshardError(f"`{name}` is None. Call `calc_moments` first.")
        constant = np.asarray(getattr(self, name), np.float32).ravel()
        if constant.shape != values.shape[-1:]:
            raise GridshardError(
                f"`{name}` has {constant.size} values, and the array has {values.shape[-1]} channels on its "
                "last axis. Give one value per channel."
            )
        return constant

    def _is_built_in(self, name: str) -> bool:
        values = getattr(self, name)
        return values is not None and np.array_equal(np.float32(values), np.float32(_BUILT_IN[name]))

    def _series(self, **keys: Any) -> Series:
        described = {"files": os.fspath(self.infile), "array": "data", "axes": ["channel", "time", "y", "x"]}
        source = validate(Source, described | {"periodic": self.periodic, "contiguous": True, **keys})
        return merge_headers(scan_source(source), source)

    def _dataset(self) -> Pairs | Superres:
        if self.mode not in FEATURES:
            raise unknown("mode", str(self.mode), FEATURES)
        keys: dict[str, Any] = {"shuffle": bool(self.shuffle), "compression": "zlib" if self.gzip else "none"}
        keys["seed"] = whole_number("seed", self.seed, 0)
        if self.n_patches or self.mode == "rplearn":
            patch = [whole_number("patch_size", side, 2) for side in self.patch_size]
            if len(patch) != 2 or patch[0] % 2 or patch[1] % 2:
                raise GridshardError(f"`patch_size` is {self.patch_size}. Give two even numbers.")
            keys |= {"patch": patch, "per_step": whole_number("n_patches", self.n_patches, 1)}
        if self.mode == "rplearn":
            return validate(Pairs, keys | {"kind": "pairs", "max_lag": whole_number("T_max", self.T_max, 1)})
        factor = whole_number("K", self.K, 1) if self.mode == "stengel-train" else 1
        return validate(Superres, keys | {"kind": "superres", "factor": factor})

    def _cells(self, name: str, size: int, degrees: int) -> tuple[int, int]:
        bounds = getattr(self, name)
        first, end = (round(size / degrees * bound) for bound in bounds)
        if not 0 <= first < end <= size:
            raise GridshardError(
                f"`{name}` is {bounds}. Give (low, high) within 0 to {degrees} degrees, at least one cell "
                "apart."
            )
        return first, end

    def _template(self) -> str:
        if self.outfile is not None:
            return os.fspath(self.outfile)
        prefix = "rplearn" if self.mode == "rplearn" else "sr"
        number = "{}" if self.n_files > 1 else "0"
        return f"{prefix}_{Path(self.infile).stem.removeprefix('ds_')}.{number}.tfrecords"

    def _paths(self) -> list[Path]:
        count, template = whole_number("n_files", self.n_files, 1), self._template()
        paths = [Path(template.format(n) if count > 1 else template) for n in range(count)]
        if len(set(paths)) < count:
            raise GridshardError(
                f"{count} shards would all be named {template}. Put {{}} into `outfile` where their number "
                f"goes, as in 'train.{{}}.tfrecords'."
            )
        if any(path.resolve() == Path(self.infile).resolve() for path in paths):
            raise GridshardError(f"`outfile` would replace the input, {self.infile}. Give another name.")
        return paths
