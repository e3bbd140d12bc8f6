"""A replacement for RainBench's `memmap_dataloader.py`."""

from gridshard.compat.rainbench.dataset import Dataset

__all__ = ["Dataset"]
