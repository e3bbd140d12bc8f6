"""An epoch's order as PyTorch samplers: one for a single rank, and one for a trainer to deal out itself."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.utils.data import DistributedSampler, Sampler

from gridshard.errors import GridshardError
from gridshard.loading.order import Epoch


def in_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and the world size, taking any that is not given from `torch.distributed`."""
    if in_process_group():
        running = torch.distributed.get_world_size()
        if world_size is None or world_size == running:
            return torch.distributed.get_rank() if rank is None else rank, running
    if rank is None and world_size not in (None, 1):
        raise GridshardError(f"`world_size` is {world_size}, so give this process's `rank` too.")
    return rank or 0, 1 if world_size is None else world_size


class RankSampler(DistributedSampler[int]):
    """Yields the stored positions of this rank's samples.

    Its base class only tells Lightning and Fabric that it is sharded; they shard any other sampler again.
    """

    def __init__(self, given: Epoch, awaits_group: bool) -> None:
        """`awaits_group` takes the ranks from a process group that starts later, as `Trainer.fit`'s does."""
        self._given, self._awaits_group = given, awaits_group
        self.epoch = given.epoch
        self.is_used = False  # a pass has gone beyond this epoch's first batch

    @property
    def order(self) -> Epoch:
        return self.order_of(self.epoch)

    def order_of(self, epoch: int) -> Epoch:
        """`start` applies only to the epoch that it was given with."""
        order = _at_epoch(self._given, epoch)
        if self._awaits_group and in_process_group():
            rank, world_size = rank_and_world_size(None, None)
            return replace(order, rank=rank, world_size=world_size)
        return order

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self.order.rank

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.order.world_size

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.is_used = _at_epoch(self._given, epoch).epoch, False

    def __len__(self) -> int:
        return self.order.samples

    def __iter__(self) -> Iterator[int]:
        return _positions(self.order)


class AllRanksSampler(Sampler[int]):
    """Yields the stored positions of all ranks' samples, for Accelerate to deal out in batches."""

    def __init__(self, given: Epoch) -> None:
        self._given = self._order = replace(given, rank=0, world_size=1, start=min(given.start, given.total))

    def set_epoch(self, epoch: int) -> None:
        """Accelerate counts its own passes from 0, so count them on from the epoch that was given."""
        self._order = _at_epoch(self._given, self._given.epoch + epoch)

    def __len__(self) -> int:
        return self._order.samples

    def __iter__(self) -> Iterator[int]:
        return _positions(self._order)


def _at_epoch(given: Epoch, epoch: int) -> Epoch:
    return given if epoch == given.epoch else replace(given, epoch=epoch, start=0)


def _positions(order: Epoch) -> Iterator[int]:
    for batch in range(len(order)):
        yield from order.positions(batch).tolist()
