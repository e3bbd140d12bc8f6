"""Probing each dataset of the catalog."""

import importlib.util
import socket
from dataclasses import asdict

from gridshard.errors import GridshardError
from gridshard.files import read_json, write_bytes, write_json
from gridshard.loading.dataset import Dataset
from gridshard.pipeline.job import Job
from gridshard.records.manifest import read_manifest
from gridshard.report.text import usual_split


def run(job: Job) -> None:
    if not importlib.util.find_spec("tensorflow"):
        raise GridshardError("`probe` needs TensorFlow. Install it, for a GPU as `tensorflow[and-cuda]`.")
    from gridshard.report.probe import device_name, probe

    work, gpu, host = job.work, device_name(), socket.gethostname()
    folders = map(work.dataset, read_json(work.catalog)["datasets"])
    found = {folder.name: probe(Dataset(folder, usual_split(read_manifest(folder)))) for folder in folders}
    datasets = {name: asdict(each) for name, each in found.items()}
    write_json(work.output / "probe.json", {"host": host, "device": gpu or "CPU", "datasets": datasets})
    lines = [
        f"Probe on {host}, " + (f"on its {gpu}:" if gpu else "where TensorFlow finds no GPU, so on the CPU:")
    ]
    lines += [
        f"  {name}: {each.samples_a_second:,.0f} samples a second in batches of {each.batch_size}, "
        f"{each.waiting:.0%} of the time waiting for data"
        for name, each in found.items()
    ]
    write_bytes(work.probed, "\n".join(lines).encode())
