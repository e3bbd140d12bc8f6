"""Epochs of some datasets, mixed or one after the other."""

import json
import sys

from epochs import report

import gridshard

asked = json.loads(sys.argv[1])
parts = [gridshard.open(f"results/datasets/{name}", **asked["options"]) for name in asked["names"]]
if asked["mixed"]:
    parts = [gridshard.mix(parts)]


def epoch(n):
    for part in parts:
        yield from part.batches(asked["batch"], epoch=n, remainder="keep")


report(epoch, int(sys.argv[2]), lambda batch: batch["x"])
