"""An epoch as a PyTorch `DataLoader`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler, get_worker_info

from gridshard.errors import GridshardError
from gridshard.loading.order import Epoch
from gridshard.loading.shared_tensors import SharedTensor
from gridshard.records.example import Batch

Tensors = dict[str, torch.Tensor]
_RESERVED_OPTIONS = ("sampler", "batch_sampler", "drop_last", "collate_fn", "in_order")


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and the world size, taking any that is not given from `torch.distributed`."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        running = torch.distributed.get_world_size()
        if world_size is None or world_size == running:
            return torch.distributed.get_rank() if rank is None else rank, running
    if rank is None and world_size not in (None, 1):
        raise GridshardError(f"`world_size` is {world_size}, so give this process's `rank` too.")
    return rank or 0, 1 if world_size is None else world_size


class EpochSampler(Sampler[np.ndarray]):
    """Yields the stored positions of each batch's samples."""

    def __init__(self, epoch: Epoch) -> None:
        self._given = self.epoch = epoch

    def set_epoch(self, epoch: int) -> None:
        """Switch to another epoch. `start` applies only to the epoch that it was given with."""
        self.epoch = self._given if epoch == self._given.epoch else replace(self._given, epoch=epoch, start=0)

    def __len__(self) -> int:
        return len(self.epoch)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.epoch.positions, range(len(self.epoch)))


class _Batches(Dataset[Batch]):
    def __init__(
        self, read: Callable[[np.ndarray], Batch], prefetched: Callable[[Epoch], Iterator[Batch]], length: int
    ) -> None:
        self._read, self.prefetched, self._length = read, prefetched, length

    def __len__(self) -> int:
        """The number of samples, not batches, as loops that divide by `len(loader.dataset)` expect."""
        return self._length

    def __getitem__(self, positions: np.ndarray) -> Batch:
        return self._read(positions)


class _Loader(DataLoader[Batch]):
    """A DataLoader that reads ahead on threads if it has no workers. A plain one would not read ahead."""

    def __iter__(self) -> Iterator[Tensors]:  # type: ignore[override]
        if self.num_workers or not (
            isinstance(self.sampler, EpochSampler) and isinstance(self.dataset, _Batches)
        ):
            return super().__iter__()
        tensors = map(_tensors, self.dataset.prefetched(self.sampler.epoch))
        if self.pin_memory and torch.cuda.is_available():
            return ({name: each.pin_memory() for name, each in batch.items()} for batch in tensors)
        return tensors


def _tensors(batch: Batch) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in batch.items()}


def _collate(batch: Any) -> dict[str, Any]:
    if not get_worker_info():
        return _tensors(batch)
    return {name: SharedTensor(values.shape, values.dtype, [values]) for name, values in batch.items()}


def to_torch(
    read: Callable[[np.ndarray], Batch],
    prefetched: Callable[[Epoch], Iterator[Batch]],
    epoch: Epoch,
    **options: Any,
) -> DataLoader[Batch]:
    if taken := [name for name in _RESERVED_OPTIONS if name in options]:
        raise GridshardError(f"`to_torch` orders and batches the samples itself. Leave out `{taken[0]}`.")
    # With its own generator, the loader takes no random number from the one that training uses.
    options = {"pin_memory": torch.cuda.is_available(), "generator": torch.Generator(), **options}
    return _Loader(
        _Batches(read, prefetched, len(epoch.units)),
        batch_size=None,
        sampler=EpochSampler(epoch),
        collate_fn=_collate,
        **options,
    )
