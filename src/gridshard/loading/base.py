"""What a dataset and a mix of datasets share: indexing, and the loaders."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gridshard.errors import GridshardError, whole_number
from gridshard.layouts.samples import Samples, read
from gridshard.loading.order import Epoch
from gridshard.loading.prefetch import Prefetch, batches
from gridshard.predictions.methods import RolloutMethods
from gridshard.records.example import Batch
from gridshard.sampling.recipe import Feature

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from gridshard.loading.jax import JaxLoader

Remainder = Literal["drop", "pad", "keep"]


class BaseDataset(RolloutMethods):
    """Serves a `Samples` by position, or an epoch of it in batches for NumPy, TensorFlow, PyTorch or JAX."""

    _samples: Samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, position: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"there is no sample {position}: there are {len(self):,}.")
        batch = self._read(np.array([operator.index(position) % len(self)]))
        return {name: values[0] for name, values in batch.items()}

    def batches(
        self,
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        remainder: Remainder | None = None,
        *,
        threads: int | None = None,
    ) -> Iterator[Batch]:
        """Iterate over one epoch, in batches that are dicts of NumPy arrays.

        Args:
            batch_size: The samples in a batch of this process.
            shuffle: Shuffle the whole split. False serves the samples as they were written.
            seed: With `epoch`, it decides the order.
            epoch: The number of the epoch.
            rank: The number of this process, from 0.
            world_size: How many processes share the epoch.
            start: To resume: how many samples of this epoch all processes together have used.
            remainder: What to do with the last samples, which fill no batch. "drop" leaves them out, "pad"
                fills the batch with repeats, and "keep" serves a short batch. Default: "drop" when shuffling,
                and otherwise "keep".
            threads: How many threads read ahead. Default: the cores, up to 8. Raise it on slow storage.

        Example:
            for batch in data.batches(8, epoch=0):
                state, target = batch["x"], batch["y"]
        """
        planned = self._epoch(batch_size, shuffle, seed, epoch, rank, world_size, start, remainder)
        return self._prefetched(planned, threads)

    def to_tensorflow(
        self,
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        remainder: Remainder | None = None,
        *,
        threads: int | None = None,
        epochs: int | None = 1,
    ) -> Any:
        """Return the batches as a `tf.data.Dataset`. Each pass over it is the next epoch.

        Args:
            batch_size: The samples in a batch of this process.
            shuffle: As in `batches`.
            seed: As in `batches`.
            epoch: The epoch of the first pass.
            rank: As in `batches`.
            world_size: As in `batches`.
            start: As in `batches`.
            remainder: As in `batches`.
            threads: As in `batches`.
            epochs: How many epochs one pass goes through, each in its own order. With None, it never ends.

        Example:
            pairs = data.to_tensorflow(8).map(lambda batch: (batch["x"], batch["y"]))
        """
        with _needing("tensorflow"):
            from gridshard.loading.tensorflow import to_tensorflow

        planned = self._epoch(batch_size, shuffle, seed, epoch, rank, world_size, start, remainder)
        epochs = None if epochs is None else whole_number("epochs", epochs, 1)
        return to_tensorflow(
            self._samples, planned, Prefetch.of(self._samples, planned.batch_size, threads), epochs
        )

    def to_torch(
        self,
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        epoch: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        start: int = 0,
        remainder: Remainder | None = None,
        *,
        threads: int | None = None,
        num_workers: int = 0,
        **options: Any,
    ) -> DataLoader[Any]:
        """Return the batches as a PyTorch `DataLoader`. Each pass over it is the next epoch.

        Args:
            batch_size: The samples in a batch of this process.
            shuffle: As in `batches`.
            seed: As in `batches`.
            epoch: The epoch of the first pass.
            rank: Default: that of `torch.distributed`, even if it is started later.
            world_size: Default: that of `torch.distributed`.
            start: As in `batches`.
            remainder: As in `batches`.
            threads: As in `batches`.
            num_workers: Worker processes. Without any, it reads on threads, which is usually faster.
            **options: They are passed on to the `DataLoader`.

        Example:
            loader = data.to_torch(8)
            for epoch in range(2):
                for batch in loader:
                    prediction = model(batch)
        """
        with _needing("torch"):
            from gridshard.loading.torch import to_torch
            from gridshard.loading.torch_samplers import in_process_group, rank_and_world_size

        awaits_group = rank is None and world_size is None and not in_process_group()
        planned = self._epoch(
            batch_size, shuffle, seed, epoch, *rank_and_world_size(rank, world_size), start, remainder
        )
        prefetched = functools.partial(self._prefetched, threads=threads)
        return to_torch(
            self.__getitem__,
            self._read,
            prefetched,
            planned,
            awaits_group,
            num_workers=num_workers,
            **options,
        )

    def to_jax(
        self,
        batch_size: int,
        sharding: Any = None,
        *,
        shuffle: bool = True,
        seed: int = 0,
        epoch: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        start: int = 0,
        remainder: Remainder | None = None,
        threads: int | None = None,
    ) -> JaxLoader:
        """Return a loader of JAX arrays. Each pass over it is the next epoch.

        `time` stays a NumPy array, since JAX's int32 would overflow in 2038.

        Args:
            batch_size: The samples in a batch of this process, for all its devices together.
            sharding: A `jax.sharding.Sharding` or a device. Default: JAX's default device.
            shuffle: As in `batches`.
            seed: As in `batches`.
            epoch: The epoch of the first pass.
            rank: Default: `jax.process_index()`.
            world_size: Default: `jax.process_count()`.
            start: As in `batches`.
            remainder: As in `batches`.
            threads: As in `batches`.

        Example:
            for batch in data.to_jax(8):
                state, target = batch["x"], batch["y"]
        """
        with _needing("jax"):
            from gridshard.loading.jax import JaxLoader, rank_and_world_size

        planned = self._epoch(
            batch_size, shuffle, seed, epoch, *rank_and_world_size(rank, world_size), start, remainder
        )
        return JaxLoader(functools.partial(self._prefetched, threads=threads), planned, sharding)

    def _forms(self, feature: str) -> list[Feature]:
        whole = super()._forms(feature)
        return [self._samples.features[feature], *whole]

    def _epoch(self, *arguments: Any) -> Epoch:
        self._samples.check_files()
        return Epoch(self._samples.order, *arguments)

    def _read(self, positions: np.ndarray) -> Batch:
        return read(self._samples, positions)

    def _prefetched(self, epoch: Epoch, threads: int | None) -> Iterator[Batch]:
        return batches(self._samples, epoch, Prefetch.of(self._samples, epoch.batch_size, threads))


@contextmanager
def _needing(framework: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise GridshardError(
            f"`to_{framework}` needs gridshard's `{framework}` extra ({error}). "
            f"Install it with `pip install {framework}`."
        ) from None
