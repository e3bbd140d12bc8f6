"""Draw the figures of each source and dataset, and write the page that holds them."""

from collections.abc import Sequence
from pathlib import Path

from gridshard.audit.overview import Overview
from gridshard.files import write_bytes
from gridshard.layouts.manifest import read_manifest
from gridshard.pipeline.own_files import own_in_output
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.targets import report_key, reported_statistics
from gridshard.report.figures import draw_figures
from gridshard.report.page import render_page
from gridshard.stats.stored import AUDIT, OVERVIEW, read_beside


def main(page: Path, figure_folder: Path, manifest_files: Sequence[Path], statistics: Sequence[str]) -> None:
    paths, manifests = (
        OutputPaths(page.parent),
        {path.parent: read_manifest(path.parent) for path in manifest_files},
    )
    audits = {
        path.parent.name: (
            read_beside(path, AUDIT)["summary"],
            list(map(Overview.model_validate, read_beside(path, OVERVIEW))),
        )
        for path in reported_statistics(paths, list(manifests), statistics)
    }
    figures = {folder: draw_figures(folder, manifest, audits) for folder, manifest in manifests.items()}
    figure_folder.mkdir(parents=True, exist_ok=True)
    for folder, own in figures.items():  # these copies are for Snakemake's own report
        for name, svg in own.items():
            write_bytes(figure_folder / folder.name / f"{name}.svg", svg.encode(errors="replace"))
    html = render_page(manifests, figures, audits, report_key(paths, list(manifests), statistics))
    own_in_output(paths).write({page.name: html.encode(errors="replace")})


if __name__ == "__main__":
    parser = parser_of(__doc__, "page", "figure_folder")
    parser.add_argument("manifest_files", type=Path, nargs="*")
    parser.add_argument(
        "--statistics", action="append", default=[], metavar="SOURCE", help="besides those that were fitted"
    )
    main(**vars(parser.parse_args()))
