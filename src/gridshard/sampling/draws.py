"""Random numbers as pure functions of a seed, a purpose and the identity of a sample.

No generator has a state, so a sample's draws are the same in any block, on any core, and whatever
else the archive holds. NumPy's generators cannot be keyed a row at a time without a Python loop.
"""

import numpy as np

PLACE, LAG, ORDER, EPOCH, POOL, IMPORTANCE, MIXING = 1, 2, 3, 4, 5, 6, 7


def draw(seed: int, purpose: int, *identity: np.ndarray) -> np.ndarray:
    """64 random bits for each element of the broadcast integer arrays."""
    state = _mix(_mix(np.array([seed], np.uint64)) + np.uint64(purpose))
    for part in identity:
        state = _mix(state ^ part.astype(np.int64).view(np.uint64))
    return state


def random_below(bits: np.ndarray, count: int) -> np.ndarray:
    """Turn random bits into integers from 0 to `count` - 1."""
    return (bits % np.uint64(count)).astype(np.int64)


def random_share(bits: np.ndarray) -> np.ndarray:
    """Turn random bits into numbers from 0 to just under 1."""
    return (bits >> np.uint64(11)) / 2.0**53


def _mix(state: np.ndarray) -> np.ndarray:
    """One step of SplitMix64 (Steele, Lea and Flood)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)
