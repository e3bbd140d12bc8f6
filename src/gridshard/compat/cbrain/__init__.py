"""In place of CBRAIN's `dataLoad.py`."""

from gridshard.compat.cbrain.loader import DataLoader

__all__ = ["DataLoader"]
