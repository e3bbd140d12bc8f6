"""Globally shuffled batches of 32."""

import sys

from epochs import report

import gridshard

folder, feature, front_end, count = sys.argv[1:]
serve = getattr(gridshard.open(folder), front_end)
report(lambda n: serve(32, epoch=n, remainder="keep"), int(count), lambda batch: batch[feature])
