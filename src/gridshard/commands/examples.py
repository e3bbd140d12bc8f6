"""`gridshard examples`: copy the manual's examples into the working folder, so that they need no clone."""

from pathlib import Path

from gridshard.files import write_bytes
from gridshard.runner.profiles import project_folder

# In a clone, an example's folder may also hold the data and results of a run.
_FILES = "README.md", "*/README.md", "*/config.yaml", "*/Snakefile", "*/*.py", "*/scripts/*.py"


def copy_examples() -> int:
    shipped = project_folder() / "examples"
    copies = {
        Path("examples", path.relative_to(shipped)): path for files in _FILES for path in shipped.glob(files)
    }
    absent = [copy for copy in copies if not copy.exists()]
    for copy in absent:
        write_bytes(copy, copies[copy].read_bytes())
    kept = " Files that were there already are unchanged." * (len(absent) < len(copies))
    print(f"The examples are in ./examples, and its README.md lists them.{kept}")
    return 0
