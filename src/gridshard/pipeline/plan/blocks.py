"""Dividing a source's steps into blocks, each of which is one job's work."""

import numpy as np

from gridshard.pipeline.plan.graph import check_job_count
from gridshard.sources.series import Series


def block_length(series: Series, steps: np.ndarray, block_size: int) -> int:
    """How many of these steps make up `block_size` bytes of decoded input."""
    length = max(1, block_size // (series.decoded_frame_bytes * int(series.present[steps].sum(1).max())))
    check_job_count(len(steps) // length)
    return length


def in_blocks(series: Series, steps: np.ndarray, block_size: int) -> list[np.ndarray]:
    """Blocks are counted from the first step, so appending steps changes only the last block."""
    length = block_length(series, steps, block_size) if len(steps) else 1
    return [steps[start : start + length] for start in range(0, len(steps), length)]
