"""An epoch as a PyTorch `DataLoader`, which Lightning and Accelerate also take as it is."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler, get_worker_info

from gridshard.errors import GridshardError, warn
from gridshard.loading.order import Epoch
from gridshard.loading.shared_tensors import SharedTensor
from gridshard.loading.torch_samplers import AllRanksSampler, RankSampler
from gridshard.records.example import Batch

Tensors = dict[str, torch.Tensor]
_RESERVED_OPTIONS = ("sampler", "batch_sampler", "drop_last", "collate_fn", "in_order")
_WORKER_OPTIONS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "pin_memory_device",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
)


@dataclass(frozen=True)
class _Fetched(Sequence[Batch]):
    """A batch that was read at once. To any `collate_fn` but ours, it is the list of its samples."""

    batch: Batch

    def __len__(self) -> int:
        return len(next(iter(self.batch.values())))

    def __getitem__(self, position: Any) -> Any:
        return {name: values[position] for name, values in self.batch.items()}


@dataclass(eq=False)
class _Batches(Dataset[Batch]):
    sample: Callable[[int], Batch]
    read: Callable[[np.ndarray], Batch]
    prefetched: Callable[[Epoch], Iterator[Batch]]
    length: int

    def __len__(self) -> int:
        """The number of samples, not batches, as loops that divide by `len(loader.dataset)` expect."""
        return self.length

    def __getitem__(self, position: Any) -> Any:
        """One sample. A worker's task has the positions of a whole batch."""
        return self.__getitems__(position) if np.ndim(position) else self.sample(position)

    def __getitems__(self, positions: Sequence[int] | np.ndarray) -> _Fetched:
        """A DataLoader with a batch sampler asks for a whole batch by this name."""
        return _Fetched(self.read(np.asarray(positions)))


@dataclass(frozen=True, eq=False)
class _Pass(Iterator[Tensors]):
    """A pass over a loader. Like a DataLoader's iterator, it has the loader's length."""

    loader: Sized
    batches: Iterator[Tensors]

    def __len__(self) -> int:
        return len(self.loader)

    def __next__(self) -> Tensors:
        return next(self.batches)


class _WorkerTasks(Sampler[np.ndarray]):
    """Yields the stored positions of each batch of `order`. Persistent workers keep it between epochs."""

    order: Epoch

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.order.positions, range(len(self.order)))


class _Loader(DataLoader[Batch]):
    """Serves the batches of `sampler`, which is one rank's, and can be saved and resumed within an epoch.

    It never iterates `batch_sampler`, which has all ranks' batches: Accelerate builds its own loader on that.
    A copy that Lightning makes with another sampler, as it does to predict, is a plain DataLoader.
    """

    _workers: tuple[DataLoader[Batch], _WorkerTasks] | None = None
    _reached: Mapping[str, int] | None = None  # the state after the last batch that was served
    _resuming = False  # `_reached` was loaded, and the next pass goes on from there
    _has_ended = False  # the last pass ran to its end

    def __len__(self) -> int:
        """The number of batches in a whole epoch, even after resuming.

        Lightning asks for it once for all epochs, and itself counts the batches that are done.
        """
        if not isinstance(self.sampler, RankSampler):
            return super().__len__()
        return len(self.sampler.order_of(self.sampler.epoch + (self.sampler.is_used and self._has_ended)))

    def __iter__(self) -> Iterator[Tensors]:  # type: ignore[override]
        if isinstance(self.sampler, RankSampler):
            return _Pass(self, self._serve(self.sampler))
        return super().__iter__()

    def state_dict(self) -> dict[str, int]:
        """The epoch, and the samples of it that all ranks together have been served."""
        if not isinstance(self.sampler, RankSampler):
            return {}
        if self._reached and self._reached["epoch"] == self.sampler.epoch:
            return dict(self._reached)
        return _state(self.sampler.order)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from `state`, unless `set_epoch` first moves on to another epoch."""
        if state and isinstance(self.sampler, RankSampler):
            self.sampler.set_epoch(state["epoch"])
            self._reached, self._resuming = dict(state), True

    def _serve(self, sampler: RankSampler) -> Iterator[Tensors]:
        # As a generator, it chooses the epoch at the first batch. A resumed Lightning sets it after `iter`.
        if sampler.is_used:  # and no one has set an epoch since
            sampler.set_epoch(sampler.epoch + 1)
        order, self._has_ended = sampler.order, False
        if self._resuming and self._reached and self._reached["epoch"] == order.epoch:
            order = _resumed(order, self._reached)
        self._resuming = False
        self._reached = state = _state(order)
        step = order.batch_size * order.world_size
        for served, batch in enumerate(
            self._by_workers(order) if self.num_workers else self._by_threads(order), 1
        ):
            self._reached = state | {"start": order.start + served * step}
            yield batch
            # The epoch counts as used only once a second batch is asked for. A rank that just peeks at the
            # first batch must stay in the same epoch as the others.
            if served == 1:
                sampler.is_used = True
        sampler.is_used, self._has_ended = sampler.is_used or not len(order), True

    def _by_threads(self, order: Epoch) -> Iterator[Tensors]:
        assert isinstance(self.dataset, _Batches)
        tensors = map(_tensors, self.dataset.prefetched(order))
        if self.pin_memory and torch.cuda.is_available():
            return ({name: tensor.pin_memory() for name, tensor in batch.items()} for batch in tensors)
        return tensors

    def _by_workers(self, order: Epoch) -> Iterator[Tensors]:
        if self._workers is None or not self.persistent_workers:
            tasks, options = _WorkerTasks(), {name: getattr(self, name) for name in _WORKER_OPTIONS}
            # With their own generator, the workers take no random number from the one that training uses.
            # It is made this late because torch cannot send one to a spawned rank.
            options["generator"] = self.generator or torch.Generator()
            self._workers = DataLoader(self.dataset, batch_size=None, sampler=tasks, **options), tasks
        loader, tasks = self._workers
        tasks.order = order
        return iter(loader)


def _state(order: Epoch) -> dict[str, int]:
    return {
        "epoch": order.epoch,
        "start": order.start,
        "seed": order.seed,
        "shuffle": int(order.shuffle),
        "samples": order.total,
    }


def _resumed(order: Epoch, saved: Mapping[str, int]) -> Epoch:
    now = _state(order)
    if changed := [key for key in ("seed", "shuffle", "samples") if saved[key] != now[key]]:
        warn(
            f"the loader's state was saved with {changed[0]} {saved[changed[0]]}, and the loader now has "
            f"{now[changed[0]]}, so its samples come in another order. The epoch starts again from its first "
            "sample. To resume within it, use the same dataset, `seed` and `shuffle` as before."
        )
        return replace(order, start=0)
    return replace(order, start=min(saved["start"], order.total))


def _tensors(batch: Batch) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in batch.items()}


def _collate(fetched: Any) -> dict[str, Any]:
    batch = fetched.batch
    if not get_worker_info():
        return _tensors(batch)
    return {name: SharedTensor(values.shape, values.dtype, [values]) for name, values in batch.items()}


def to_torch(
    sample: Callable[[int], Batch],
    read: Callable[[np.ndarray], Batch],
    prefetched: Callable[[Epoch], Iterator[Batch]],
    epoch: Epoch,
    awaits_group: bool,
    **options: Any,
) -> DataLoader[Batch]:
    if taken := [name for name in _RESERVED_OPTIONS if name in options]:
        raise GridshardError(f"`to_torch` orders and batches the samples itself. Leave out `{taken[0]}`.")
    options = {"pin_memory": torch.cuda.is_available(), **options}
    loader = _Loader(
        _Batches(sample, read, prefetched, epoch.total),
        batch_size=epoch.batch_size,
        sampler=AllRanksSampler(epoch),
        drop_last=epoch.remainder == "drop",
        collate_fn=_collate,
        **options,
    )
    # Lightning needs `sampler` sharded, and Accelerate `batch_sampler` whole. No argument sets them apart.
    object.__setattr__(loader, "sampler", RankSampler(epoch, awaits_group))
    return loader
