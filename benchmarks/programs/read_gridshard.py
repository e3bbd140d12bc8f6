"""Globally shuffled batches of 32."""

import sys

from epochs import report

import gridshard

folder, feature, front_end, count, *threads = sys.argv[1:]
serve = getattr(gridshard.open(folder), front_end)
# Made before the clock starts, as the peers' pipelines are. None reads anything until it is iterated.
epochs = [serve(32, epoch=n, remainder="keep", threads=int(*threads) or None) for n in range(int(count) + 1)]
report(epochs.__getitem__, int(count), lambda batch: batch[feature])
