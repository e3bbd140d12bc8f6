"""Draw the figures of each source and dataset, and write the page that holds them."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from gridshard.audit.overview import Overview
from gridshard.files import write_bytes
from gridshard.layouts.manifest import read_manifest
from gridshard.pipeline.own_files import own_in_output
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.targets import report_key, reported_statistics
from gridshard.processes import process_pool
from gridshard.report.figures import draw_figures
from gridshard.report.page import Mapper, draw_sources, render_page
from gridshard.stats.stored import AUDIT, OVERVIEW, read_beside


def main(
    page: Path,
    figure_folder: Path,
    manifest_files: Sequence[Path],
    statistics: Sequence[str],
    threads: int = 1,
) -> None:
    paths = OutputPaths(page.parent)
    manifests = {path.parent: read_manifest(path.parent) for path in manifest_files}
    audits = {
        path.parent.name: (
            read_beside(path, AUDIT)["summary"],
            list(map(Overview.model_validate, read_beside(path, OVERVIEW))),
        )
        for path in reported_statistics(paths, list(manifests), statistics)
    }
    draw_dataset = functools.partial(draw_figures, mapped_sources=list(audits))
    with process_pool(threads) if threads > 1 else nullcontext() as pool:
        mapper: Mapper = pool.map if pool else map
        drawing = mapper(draw_dataset, manifests, manifests.values())
        sources, figures = draw_sources(audits, mapper), dict(zip(manifests, drawing, strict=True))
    figure_folder.mkdir(parents=True, exist_ok=True)
    for folder, own in figures.items():  # these copies are for Snakemake's own report
        for name, svg in own.items():
            write_bytes(figure_folder / folder.name / f"{name}.svg", svg.encode(errors="replace"))
    html = render_page(manifests, figures, audits, sources, report_key(paths, list(manifests), statistics))
    own_in_output(paths).write({page.name: html.encode(errors="replace")})


if __name__ == "__main__":
    parser = parser_of(__doc__, "page", "figure_folder", threads=True)
    parser.add_argument("manifest_files", type=Path, nargs="*")
    parser.add_argument(
        "--statistics", action="append", default=[], metavar="SOURCE", help="besides those that were fitted"
    )
    main(**vars(parser.parse_args()))
