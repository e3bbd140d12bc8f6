"""Epochs as batches of JAX arrays, on one device or sharded over several."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, Sharding

from gridshard.errors import GridshardError
from gridshard.loading.order import Epoch
from gridshard.records.example import Batch


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and the world size, taking any that is not given from JAX's processes."""
    if world_size in (None, jax.process_count()):
        return jax.process_index() if rank is None else rank, jax.process_count()
    if rank is None and world_size != 1:
        raise GridshardError(f"`world_size` is {world_size}, so give this process's `rank` too.")
    return rank or 0, world_size or 0


class JaxLoader:
    """Each pass over it is the next epoch. Taking only the first batch does not count as a pass."""

    def __init__(self, prefetched: Callable[[Epoch], Iterator[Batch]], first: Epoch, sharding: Any) -> None:
        if not isinstance(sharding, Sharding | jax.Device | None):
            raise GridshardError(
                f"`sharding` is a {type(sharding).__name__}. Give a device, or a sharding such as "
                "`NamedSharding(mesh, PartitionSpec('data'))`."
            )
        self._prefetched, self._epoch = prefetched, first
        self._sharding: Any = sharding
        self._spans_processes = isinstance(sharding, Sharding) and not sharding.is_fully_addressable
        step = first.batch_size * (first.world_size if self._spans_processes else 1)
        if step % self._parts:
            raise GridshardError(
                f"a batch of {step} samples does not divide among {self._parts} devices. Choose a "
                f"`batch_size` that makes it a multiple of {self._parts}."
            )
        if self._spans_processes and first.remainder == "keep" and (first.total % step or first.start % step):
            raise GridshardError(
                "with `remainder='keep'`, the processes' last batches would differ in size, and JAX cannot "
                "make one sharded array of those. Set `remainder` to 'drop' or 'pad', or leave out "
                "`sharding`."
            )

    def __len__(self) -> int:
        """The number of batches in the next pass."""
        return len(self._epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        epoch = self._epoch
        # The next batch is on its way to the devices while this one is in use.
        placed = itertools.chain(map(self._placed, self._prefetched(epoch)), [None])
        for batch, _ in itertools.pairwise(placed):
            assert batch is not None
            yield batch
            self._epoch = replace(epoch, epoch=epoch.epoch + 1, start=0)
        self._epoch = replace(epoch, epoch=epoch.epoch + 1, start=0)

    @property
    def _parts(self) -> int:
        """Into how many parts the sharding cuts a batch's samples."""
        if not isinstance(self._sharding, NamedSharding):
            return 1
        return self._sharding.num_devices // self._of_first_axis.shard_shape((self._sharding.num_devices,))[0]

    @property
    def _of_first_axis(self) -> NamedSharding:
        return NamedSharding(self._sharding.mesh, PartitionSpec(*self._sharding.spec[:1]))

    def _placed(self, batch: Batch) -> dict[str, Any]:
        """Times stay with NumPy. JAX would make them int32, which wraps around in 2038."""
        return {name: values if name == "time" else self._put(name, values) for name, values in batch.items()}

    def _put(self, name: str, values: np.ndarray) -> jax.Array:
        own = jax.dtypes.canonicalize_dtype(values.dtype)
        if values.dtype.kind == "i" and own != values.dtype and (values.astype(own) != values).any():
            raise GridshardError(
                f"'{name}' has numbers that do not fit JAX's {own}. Call "
                "`jax.config.update('jax_enable_x64', True)` first."
            )
        sharding = self._sharding
        if isinstance(sharding, NamedSharding):
            sharding = self._of_first_axis if values.ndim < len(sharding.spec) else sharding
            if (
                len(values) % self._parts and not self._spans_processes
            ):  # every device gets a short last batch
                sharding = NamedSharding(sharding.mesh, PartitionSpec(None, *sharding.spec[1:]))
        if not self._spans_processes:
            return jax.device_put(values, sharding)
        # Given the global shape, JAX refuses a sharding that would treat two ranks' batches as copies of each
        # other.
        whole = (len(values) * self._epoch.world_size, *values.shape[1:])
        try:
            return jax.make_array_from_process_local_data(sharding, values, whole)
        except ValueError as error:
            raise GridshardError(
                f"`sharding` does not give each of {self._epoch.world_size} ranks its own part of a batch. "
                "Shard the first axis over the processes, as `PartitionSpec('data')` does. If several "
                "processes are to get the same samples, give them the same `rank`, and set `world_size` to "
                "the number of such groups."
            ) from error
