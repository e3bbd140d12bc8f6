"""Feed each dataset of this run to a small model, and save how fast it went."""

import socket
from dataclasses import asdict
from pathlib import Path

from gridshard.files import json_bytes, read_json
from gridshard.ownership import OwnFiles
from gridshard.pipeline.output import OutputFolder
from gridshard.report.probe import installed_framework, probe
from gridshard.runner.scripts import arguments

if __name__ == "__main__":
    output, framework = OutputFolder(Path(arguments("output").output)), installed_framework()
    speeds = {
        name: asdict(probe(output.dataset(name), framework))
        for name in read_json(output.last_run)["datasets"]
    }
    result = {"host": socket.gethostname(), "device": framework.device_name() or "CPU", "datasets": speeds}
    OwnFiles(output.path).write({output.probe.name: json_bytes(result)})
