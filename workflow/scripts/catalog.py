"""Scan a target's input, check its settings against that, and plan its jobs."""

import gc

from gridshard.pipeline.build import make_catalog
from gridshard.pipeline.targets import targets_of
from gridshard.runner.scripts import arguments, config_from_stdin, say

if __name__ == "__main__":
    given = arguments("kind", "name")
    gc.set_threshold(100_000)  # a large archive makes a million objects that all stay
    target = targets_of(config_from_stdin())[given.kind, given.name]
    catalog = make_catalog(target, given.threads)
    if catalog.plan.announcement and target.why_stale(catalog.snapshot):
        say(catalog.plan.announcement)
