"""A replacement for the data loader of NERSC's deep learning tutorial, which reads FourCastNet's files."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate, get_worker_info
from torch.utils.data.distributed import DistributedSampler

from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.errors import GridshardError, whole_number
from gridshard.loading.shared_tensors import SharedTensor
from gridshard.sources.files.gather import read_box
from gridshard.sources.files.packing import unpack
from gridshard.sources.files.reader import open_stored
from gridshard.sources.files.scan import scan_source
from gridshard.sources.formats import OpenFile

__all__ = ["ERA5Dataset", "get_data_loader"]


def get_data_loader(
    params: Any, files_pattern: str | os.PathLike[str], distributed: bool, train: bool
) -> tuple[Any, ...]:
    """Return (loader, dataset, sampler) for training, and otherwise (loader, dataset).

    Args:
        params: As for `ERA5Dataset`, with `local_batch_size` and `num_data_workers`. It may also have
            `data_num_shards` and `data_shard_id`.
        files_pattern: The folder of a split's `.h5` files.
        distributed: Give each process its own share.
        train: Shuffle, and drop the last batch if it is short.

    Example:
        loader, dataset, sampler = get_data_loader(params, "data/train", distributed=False, train=True)
    """
    dataset = ERA5Dataset(params, files_pattern, train)
    sampler: DistributedSampler[Any] | None = None
    if distributed:
        shards = getattr(params, "data_num_shards", None)
        shard = None if shards is None else getattr(params, "data_shard_id", None)
        if shards is not None and shard is None:
            raise GridshardError("`data_num_shards` is set, so set `data_shard_id` too.")
        sampler = DistributedSampler(dataset, num_replicas=shards, rank=shard, shuffle=train)
    loader = DataLoader(
        dataset,
        batch_size=int(params.local_batch_size),
        shuffle=train and sampler is None,
        sampler=sampler,
        num_workers=params.num_data_workers,
        drop_last=train,
        pin_memory=torch.cuda.is_available(),
        collate_fn=_collate,
    )
    return (loader, dataset, sampler) if train else (loader, dataset)


class ERA5Dataset(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Pairs of normalized (channel, y, x) frames, `dt` steps apart, from a folder of yearly files.

    Args:
        params: An object with `dt`, `n_in_channels`, `n_out_channels`, `img_size`, `global_means_path` and
            `global_stds_path`. With `legacy_indexing`, every step counts as a sample, and some pairs repeat.
        location: The folder of a split's `.h5` files.
        train: Whether `params.limit_nsamples` applies, or `params.limit_nsamples_val`.

    Example:
        before, after = ERA5Dataset(params, "data/train", train=True)[0]
    """

    def __init__(self, params: Any, location: str | os.PathLike[str], train: bool) -> None:
        self.params, self.location, self.train, self.normalize = params, location, train, True
        self.dt = whole_number("dt", params.dt, 0)
        self.n_in_channels = whole_number("n_in_channels", params.n_in_channels, 1)
        self.n_out_channels = whole_number("n_out_channels", params.n_out_channels, 1)
        self.img_shape_x, self.img_shape_y = (whole_number("img_size", side, 1) for side in params.img_size)
        self.limit_nsamples = getattr(params, "limit_nsamples" if train else "limit_nsamples_val", None)
        self._legacy = bool(getattr(params, "legacy_indexing", False))

        self.files_paths = sorted(glob.glob(os.path.join(glob.escape(os.fspath(location)), "*.h5")))
        if not self.files_paths:
            raise GridshardError(
                f"{location} holds no .h5 file. Name the folder of one split's files, such as data/train."
            )
        self.n_years = len(self.files_paths)
        years = (re.search(r"(\d{4})\.h5$", path) for path in self.files_paths)
        self.years = [int(year[1]) if year else None for year in years]
        source = {"files": self.files_paths, "array": "fields", "axes": ["time", "channel", "y", "x"]}
        self._stored = [header.variables[0].stored for header in scan_source(validate(Source, source))]
        wanted = max(self.n_in_channels, self.n_out_channels), self.img_shape_x, self.img_shape_y
        for stored in self._stored:
            if any(np.greater(wanted, stored.shape[1:])):
                raise GridshardError(
                    f"{stored.file.path} has frames of {stored.shape[1:]} as (channel, y, x), and `params` "
                    f"asks for {wanted}. Lower `n_in_channels`, `n_out_channels` or `img_size`."
                )
        self.means = _load_statistic(params.global_means_path, wanted[0], above=-np.inf)
        self.stds = _load_statistic(params.global_stds_path, wanted[0], above=0)

        lengths = np.array([stored.shape[0] for stored in self._stored])
        if self._legacy and lengths.min() < max(3 * self.dt, 1):
            raise GridshardError(
                f"`legacy_indexing` needs {max(3 * self.dt, 1)} steps in every file, and "
                f"{self._stored[lengths.argmin()].file.path} has {lengths.min()}. Set `legacy_indexing` to "
                "False, or lower `dt`."
            )
        counts = lengths if self._legacy else (lengths - self.dt).clip(0)
        if not counts.any():
            raise GridshardError(f"no file in {location} has more than {self.dt} steps. Lower `dt`.")
        self._ends, self.n_samples_per_year = np.cumsum(counts), int(counts[0])
        self.n_samples_total = int(self._ends[-1])
        if self.limit_nsamples is not None:
            self.n_samples_total = min(
                self.n_samples_total, whole_number("limit_nsamples", self.limit_nsamples, 0)
            )
        self._files: dict[tuple[int, int], OpenFile] = {}  # by process and year
        self._lazy = False  # set by `_collate`, which reads each plane straight into its batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_files": {}}

    def __len__(self) -> int:
        return self.n_samples_total

    def __getitem__(self, index: int) -> Any:
        frames = self._frames(index)
        return frames if self._lazy else tuple(torch.from_numpy(np.stack(list(planes))) for planes in frames)

    def _frames(self, index: int) -> list[Iterator[np.ndarray]]:
        """The input's and the target's planes, each read when it is asked for."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no sample {index}: there are {len(self)}.")
        position = int(index) % len(self)
        year = int(np.searchsorted(self._ends, position, side="right"))
        step = position - (int(self._ends[year - 1]) if year else 0)
        if self._legacy:
            step %= self._stored[year].shape[0] - self.dt
            step += self.dt * (step < self.dt)
        return [
            self._planes(year, step, self.n_in_channels),
            self._planes(year, step + self.dt, self.n_out_channels),
        ]

    def _planes(self, year: int, step: int, channels: int) -> Iterator[np.ndarray]:
        stored, key = self._stored[year], (os.getpid(), year)
        if key not in self._files:
            self._files[key] = open_stored(stored)
        box = {
            "time": slice(step, step + 1),
            "y": slice(0, self.img_shape_x),
            "x": slice(0, self.img_shape_y),
        }
        at_once = stored.chunk_length("level")  # as few channels as the chunks allow, to stay in the cache
        for start in range(0, channels, at_once):
            levels = slice(start, min(start + at_once, channels))
            planes = read_box(self._files[key], stored, box | {"level": levels})[0, 0, 0, :, 0]
            for channel, raw in enumerate(planes, start):
                plane = unpack(raw, stored.packing)
                if self.normalize:  # rounded to float32 after each step, as trained models expect
                    plane -= self.means[channel]
                    plane /= self.stds[channel]
                if not np.isfinite(plane).all():
                    raise GridshardError(
                        f"{stored.file.path}: channel {channel} has a missing or infinite value at step "
                        f"{step}. Mend the file, or build a dataset from it with `gridshard run` and "
                        "`missing: skip` or `missing: fill`."
                    )
                yield plane


def _collate(samples: list[Any]) -> Any:
    data = (info := get_worker_info()) and info.dataset
    if type(data) is not ERA5Dataset:
        return default_collate(samples)
    if not data._lazy:  # the first call shows that this worker's samples come here, so they can be lazy
        data._lazy, samples = True, [[frame.numpy() for frame in sample] for sample in samples]
    return [
        SharedTensor(
            (len(samples), channels, data.img_shape_x, data.img_shape_y), np.dtype("f4"), chain(*frames)
        )
        for channels, frames in zip(
            (data.n_in_channels, data.n_out_channels), zip(*samples, strict=True), strict=True
        )
    ]


def _load_statistic(path: str, channels: int, above: float) -> np.ndarray:
    """Load a mean or std as (channel, 1, 1), in the file's own dtype. Each value must exceed `above`."""
    try:
        values = np.load(path, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise GridshardError(
            f"{path} cannot be read ({error}). `gridshard export-stats` writes such files."
        ) from None
    if values.ndim != 4 or values.shape[1] < channels:
        raise GridshardError(
            f"{path} has the shape {values.shape}. Give an array of the shape (1, channels, 1, 1), with "
            f"{channels} or more channels."
        )
    used = values[0, :channels]
    if not (sound := (np.isfinite(used) & (used > above)).all((1, 2))).all():
        channel = int(sound.argmin())
        raise GridshardError(
            f"{path} has {used[channel].min()} for channel {channel}, but each value must be finite, and a "
            "standard deviation above 0. Correct it, or leave the channel out."
        )
    return used
