"""Feed each dataset to a small TensorFlow model, and save how fast it went."""

import importlib.util
import socket
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import json_bytes
from gridshard.pipeline.own_files import own_in_output
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of


def main(output: Path, datasets: Sequence[str]) -> None:
    if not importlib.util.find_spec("tensorflow"):
        raise GridshardError("`probe` needs TensorFlow. Install it, for a GPU as `tensorflow[and-cuda]`.")
    from gridshard.report.probe import device_name, probe

    paths = OutputPaths(output)
    found = {name: asdict(probe(paths.dataset(name))) for name in datasets}
    result = {"host": socket.gethostname(), "device": device_name() or "CPU", "datasets": found}
    own_in_output(paths).write({paths.probe.name: json_bytes(result)})


if __name__ == "__main__":
    parser = parser_of(__doc__, "output")
    parser.add_argument("datasets", nargs="*", help="their names")
    main(**vars(parser.parse_args()))
