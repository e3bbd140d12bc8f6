"""Feed each dataset to a small model, and save how fast it went."""

import socket
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gridshard.files import json_bytes
from gridshard.pipeline.own_files import own_in_output
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.report.probe import installed_framework, probe


def main(output: Path, datasets: Sequence[str]) -> None:
    paths, framework = OutputPaths(output), installed_framework()
    found = {name: asdict(probe(paths.dataset(name), framework)) for name in datasets}
    result = {"host": socket.gethostname(), "device": framework.device_name() or "CPU", "datasets": found}
    own_in_output(paths).write({paths.probe.name: json_bytes(result)})


if __name__ == "__main__":
    parser = parser_of(__doc__, "output")
    parser.add_argument("datasets", nargs="*", help="their names")
    main(**vars(parser.parse_args()))
