"""Following the manual's pages as a reader would, but in this process, which is much faster."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from unittest import mock

from support import ROOT, build, command


def blocks(page):
    """The language and text of each block of code. Those that only show an example's file are left out."""
    pattern = r"^(<!-- examples/\S+ -->\n)?```(\w+)\n(.*?)^```$"
    found = re.findall(pattern, (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for shows_a_file, language, text in found if not shows_a_file]


def follow(page, names):
    """Save each config that names its file, and run all commands and code. `names` is the Python session."""
    for language, text in blocks(page):
        if language == "yaml" and (file := re.match(r"# (\S+\.yaml)\n", text)):
            Path(file[1]).write_text(text)
        elif language == "sh":
            type_in(text)
        elif language == "python":
            exec(compile(text, page, "exec"), names)
    return names


def commands_of(guide, number=0):
    """Run one of a guide's blocks of commands. Returns the variables of its last script."""
    return type_in([text for language, text in blocks(f"guides/{guide}.md") if language == "sh"][number])


def type_in(text):
    variables = None
    for line in text.splitlines():
        match shlex.split(line, comments=True):
            case ["cd", example]:
                for path in filter(Path.is_file, Path(example).iterdir()):
                    shutil.copy(path, ".")
            case ["python", script]:
                with mock.patch.object(sys, "path", [str(Path.cwd()), *sys.path]):
                    variables = runpy.run_path(script)
                sys.modules.pop("model", None)  # several examples have a module of this name
            case ["gridshard", "run", config]:
                build(Path(config))
            case ["gridshard", *arguments]:
                done = command(*arguments)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            case _:
                raise AssertionError(f"the tests cannot run: {line}")
    return variables
