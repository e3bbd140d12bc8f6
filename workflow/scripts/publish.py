"""Put the results of a target's last jobs together, and move them into place."""

import os

from gridshard.errors import warn
from gridshard.pipeline.build import publish_target
from gridshard.pipeline.targets import targets_of
from gridshard.runner.scripts import STANDALONE_OUTPUT, arguments, config_from_stdin

if __name__ == "__main__":
    given = arguments("kind", "name")
    target = targets_of(config_from_stdin())[given.kind, given.name]
    publish_target(target)
    if STANDALONE_OUTPUT not in os.environ:  # gridshard's own Snakefile ends with a summary that has them
        for warning in target.warnings():
            warn(f"{target.path.parent}: {warning}")
