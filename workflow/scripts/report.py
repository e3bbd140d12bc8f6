"""Draw each dataset's figures, and write the page that holds them."""

from collections.abc import Sequence
from pathlib import Path

from gridshard.files import write_bytes
from gridshard.layouts.manifest import read_manifest
from gridshard.pipeline.own_files import own_in_output
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.targets import report_key
from gridshard.report.figures import draw_figures
from gridshard.report.page import render_page


def main(page: Path, figure_folder: Path, manifest_files: Sequence[Path]) -> None:
    manifests = {path.parent: read_manifest(path.parent) for path in manifest_files}
    figures = {folder: draw_figures(folder, manifest) for folder, manifest in manifests.items()}
    for folder, own in figures.items():  # these copies are for Snakemake's own report
        for name, svg in own.items():
            write_bytes(figure_folder / folder.name / f"{name}.svg", svg.encode(errors="replace"))
    html = render_page(manifests, figures, report_key(list(manifests)))
    own_in_output(OutputPaths(page.parent)).write({page.name: html.encode(errors="replace")})


if __name__ == "__main__":
    parser = parser_of(__doc__, "page", "figure_folder")
    parser.add_argument("manifest_files", type=Path, nargs="+")
    main(**vars(parser.parse_args()))
