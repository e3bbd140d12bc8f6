"""Drawing each dataset's figures, and the page that holds them."""

from pathlib import Path

from gridshard.files import write_bytes, write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.specs import ReportSpec
from gridshard.records.manifest import read_manifest
from gridshard.report.figures import draw_figures
from gridshard.report.page import render_page


def run(job: Job) -> None:
    spec: ReportSpec = job.spec()
    work = job.work
    manifests = {folder: read_manifest(folder) for folder in map(Path, spec.datasets)}
    figures = {folder: draw_figures(folder, manifest) for folder, manifest in manifests.items()}
    for folder, own in figures.items():
        for name, svg in own.items():
            write_bytes(work.staging(job.name) / folder.name / f"{name}.svg", svg.encode(errors="replace"))
    write_bytes(work.report, render_page(manifests, figures, job.key).encode(errors="replace"))
    write_json(job.result, {})
