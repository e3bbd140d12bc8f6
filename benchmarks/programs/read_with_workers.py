"""Batches of 32 pairs from a DataLoader with two workers."""

import sys

from epochs import report

import gridshard

loader = gridshard.open(sys.argv[1]).to_torch(32, remainder="keep", num_workers=2, persistent_workers=True)
report(lambda _: loader, 2, lambda batch: batch["patch2"])
