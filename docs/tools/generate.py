"""Write the parts of the manual that come from the code. `make docs` runs this.

They are committed, so that the manual can be read in the repository. A test fails if they are stale.
"""

import re
from pathlib import Path

from commands_page import commands_page
from python_pages import adapters_page, python_page

from gridshard.config.reference import reference

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- `make docs` writes this page from the code. Do not edit it. -->\n\n"
# A comment that names a file of examples/, and then the block of code that shows that file.
SHOWN_FILE = re.compile(r"^(<!-- (examples/\S+) -->\n```\w+\n).*?^```$", re.MULTILINE | re.DOTALL)


def generated() -> dict[Path, str]:
    """The text that each generated page should have, and each guide that shows an example's file."""
    references = {
        "config.md": reference(),
        "commands.md": commands_page(),
        "python.md": python_page(),
        "adapters.md": adapters_page(),
    }
    pages = {ROOT / "docs/reference" / name: NOTICE + text for name, text in references.items()}
    for guide in (ROOT / "docs/guides").glob("*.md"):
        pages[guide] = SHOWN_FILE.sub(
            lambda found: f"{found[1]}{(ROOT / found[2]).read_text()}```", guide.read_text()
        )
    return pages


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
