"""Fit tomorrow's temperature in each cell to yesterday's and today's, by ridge regression."""

from pathlib import Path

import numpy as np

import gridshard


def rows_of(split):
    """A row for each cell of each sample: the two days before, and the day after."""
    data = gridshard.open(Path(snakemake.input.manifest).parent, split)
    for batch in data.batches(64, shuffle=False):
        yield np.moveaxis(batch["past"], 1, -1).reshape(-1, 2).astype("f8"), batch["future"].ravel()


gram = sum(past.T @ past for past, _ in rows_of("train"))
moment = sum(past.T @ future for past, future in rows_of("train"))
weights = np.linalg.solve(gram + snakemake.params.ridge * np.eye(2), moment)

error = sum(np.sum((past @ weights - future) ** 2) for past, future in rows_of("eval"))
persistence = sum(np.sum((past[:, 1] - future) ** 2) for past, future in rows_of("eval"))
print(f"On eval, the model has {error / persistence:.0%} of the squared error of persistence.")
np.savez(snakemake.output.model, weights=weights, relative_error=error / persistence)
