"""report.html. It is no Target, since it has no catalog and no jobs: it is drawn from what is published."""

import functools
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from gridshard.audit.overview import Overview
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, write_bytes
from gridshard.layouts.manifest import Manifest, read_manifest
from gridshard.ownership import OwnFiles
from gridshard.pipeline.output import OutputFolder
from gridshard.processes import process_pool
from gridshard.scores import stored
from gridshard.stats.stored import AUDIT, MOMENTS, OVERVIEW, read_beside, unsound_files


@dataclass(frozen=True)
class Report:
    config: Config

    @property
    def output(self) -> OutputFolder:
        return OutputFolder(Path(self.config.output))

    def why_stale(self) -> list[str]:
        """The page starts with a digest of the datasets and statistics that it shows."""
        with suppress(OSError, GridshardError), self.output.report.open("rb") as page:
            if self._key(self._manifests()).encode() in page.read(200):
                return []
        return ["it does not show the present datasets, statistics and scores"]

    def check_name_is_free(self) -> None:
        OwnFiles(self.output.path).check_free([self.output.report.name])

    def draw(self, figure_folder: Path, threads: int = 1) -> None:
        """Publish the page, and leave a copy of each figure for Snakemake's own report."""
        from gridshard.report.figures import draw_figures  # Matplotlib takes half a second to import
        from gridshard.report.page import Mapper, draw_sources, render_page

        manifests = self._manifests()
        audits = {
            path.parent.name: (
                read_beside(path, AUDIT)["summary"],
                list(map(Overview.model_validate, read_beside(path, OVERVIEW))),
            )
            for path in self._statistics(manifests)
        }
        draw_dataset = functools.partial(draw_figures, mapped_sources=list(audits))
        with process_pool(threads) if threads > 1 else nullcontext() as pool:
            mapper: Mapper = pool.map if pool else map
            drawing = mapper(draw_dataset, manifests, manifests.values())
            sources, figures = draw_sources(audits, mapper), dict(zip(manifests, drawing, strict=True))
        figure_folder.mkdir(parents=True, exist_ok=True)
        for folder, svgs in figures.items():
            for name, svg in svgs.items():
                write_bytes(figure_folder / folder.name / f"{name}.svg", svg.encode(errors="replace"))
        page = render_page(manifests, figures, audits, sources, self._scored(), self._key(manifests))
        OwnFiles(self.output.path).write({self.output.report.name: page.encode(errors="replace")})

    def _manifests(self) -> dict[Path, Manifest]:
        return {folder: read_manifest(folder) for folder in map(self.output.dataset, self.config.datasets)}

    def _statistics(self, manifests: dict[Path, Manifest]) -> dict[Path, int]:
        """The moments.json files that the page shows, each with its checksum."""
        used = (name for manifest in manifests.values() for name in manifest.provenance.fitted_sources)
        asked = (name for name, source in self.config.sources.items() if source.statistics)
        found = {
            path: read_checked_json(path)
            for name in (*used, *asked)
            for path in [self.output.path / "sources" / name / MOMENTS]
        }
        return {
            path: moments["checksum"]
            for path, moments in found.items()
            if moments and not unsound_files(path.parent, moments)
        }

    def _scored(self) -> dict[Path, str]:
        """Each scores.nc, with the name of its truth."""
        folder = self.output.path / "scores"
        return {folder / name / stored.SCORES: scores.truth for name, scores in self.config.scores.items()}

    def _key(self, manifests: dict[Path, Manifest]) -> str:
        builds = [(folder.name, manifest.build) for folder, manifest in manifests.items()]
        scores = [(str(path), stored.read_details(path)) for path in self._scored()]
        return digest([builds, list(self._statistics(manifests).values()), scores])
