"""What a dataset and a mix of datasets share: indexing, and the loaders."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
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
        """One rank's share of one epoch, as dicts of NumPy arrays.

        The order is a pure function of `seed` and `epoch`. `start` counts the samples that all ranks
        together have consumed. With `remainder` "drop" (the default when shuffling) or "pad", every rank gets
        the same number of full batches; "keep" serves every sample once.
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
        """Like `batches`, but return a `tf.data.Dataset`.

        Each pass over it is the next `epochs` epochs, each in its own order. With None, it runs forever.
        """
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
        """Like `batches`, but return a `DataLoader`, to which `options` are passed on.

        Each pass over it is the next epoch, unless `loader.sampler.set_epoch` names one.
        `rank` and `world_size` default to those of `torch.distributed`, even if it is started later.
        Without workers, it reads on threads.
        """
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
        """Like `batches`, but return a loader of JAX arrays. Each pass over it is the next epoch.

        `time` stays a NumPy array, since JAX's int32 would wrap around in 2038.

        Args:
            batch_size: The samples of one process, for all its devices together.
            rank, world_size: By default, `jax.process_index()` and `jax.process_count()`.
            sharding: A `jax.sharding.Sharding` or a device. By default, JAX's default device.

        Example:
            mesh = jax.sharding.Mesh(jax.devices(), "data")
            for batch in data.to_jax(32, sharding=NamedSharding(mesh, PartitionSpec("data"))):
                state = step(state, batch["x"], batch["y"])
        """
        try:
            from gridshard.loading.jax import JaxLoader, rank_and_world_size
        except ImportError as error:
            raise GridshardError(
                f"`to_jax` needs gridshard's `jax` extra ({error}). Install it with `pip install jax`."
            ) from None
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
