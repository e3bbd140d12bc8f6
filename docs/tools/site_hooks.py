"""MkDocs hooks that give the site the repository's own layout, so that one link works in both.

The README, the changelog and the examples are pages too. A source file or a folder that a page links to gets
a page that shows it. MkDocs then checks every link and anchor.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
PAGES = "README.md", "CHANGELOG.md", "docs/**/*.md", "examples/README.md", "examples/*/README.md"
ASSETS = "docs/*.png", "docs/*.svg", "docs/tools/*.css"
LANGUAGES = {".py": "python", ".yaml": "yaml", ".c": "c", ".smk": "python", "": "python"}  # "" is a Snakefile
LINK = re.compile(r"(?<=\]\()[^):#\s]+(?=\))")  # to a local path, without an anchor


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    own = [path for pattern in (*PAGES, *ASSETS) for path in sorted(ROOT.glob(pattern))]
    pages = [path for path in own if path.suffix == ".md"]
    linked = {(page.parent / link).resolve() for page in pages for link in LINK.findall(page.read_text())}
    listings = [
        File.generated(
            config, _name(_page_of(path)), content=_listing(path), inclusion=InclusionLevel.NOT_IN_NAV
        )
        for path in sorted(linked)
        if not _page_of(path).exists() and path.exists()
    ]
    copies = [File(_name(path), str(ROOT), config.site_dir, config.use_directory_urls) for path in own]
    return Files([*theme, *copies, *listings])


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.generated_by:
        return markdown
    folder = (ROOT / page.file.src_uri).parent
    markdown = LINK.sub(lambda link: os.path.relpath(_page_of(folder / link[0]), folder), markdown)
    is_example = folder.parent == ROOT / "examples"
    return markdown + _files_in(folder) if is_example else markdown


def _name(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _page_of(path: Path) -> Path:
    if path.is_dir():
        return path / "README.md"
    return path.with_name(f"{path.name}.md") if path.is_file() and path.suffix in LANGUAGES else path


def _listing(path: Path) -> str:
    return f"# {_name(path)}\n" + (_files_in(path) if path.is_dir() else _code(path))


def _files_in(folder: Path) -> str:
    paths = (path for path in sorted(folder.iterdir()) if path.is_file() and path.suffix in LANGUAGES)
    return "".join(f"\n## {path.name}\n{_code(path)}" for path in paths)


def _code(path: Path) -> str:
    return f"\n````{LANGUAGES[path.suffix]}\n{path.read_text()}````\n"
