"""A replacement for CBRAIN's `dataLoad.py`."""

from gridshard.compat.cbrain.loader import DataLoader

__all__ = ["DataLoader"]
