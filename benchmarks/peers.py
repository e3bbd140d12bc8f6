"""Other tools, each in an environment of its own beside gridshard's, for the benchmarks and the tests.

As a program, it makes the environments that its arguments name.
"""

import subprocess
import sys
from pathlib import Path

REQUIREMENTS = {
    "xarray": ["xarray==2026.9.0", "dask==2026.11.0", "netCDF4==1.7.6"],
    "xbatcher": ["xbatcher==0.4.0", "xarray==2026.9.0", "netCDF4==1.7.6"],
    "anemoi": ["anemoi-datasets[create]==0.5.47"],
}


def installed_python(peer: str) -> Path | None:
    """The Python of the peer's environment, or None if that has not been made."""
    done = _folder(peer) / "installed"
    is_made = done.exists() and done.read_text().split() == REQUIREMENTS[peer]
    return _folder(peer) / "bin/python" if is_made else None


def python_of(peer: str) -> Path:
    folder = _folder(peer)
    if not installed_python(peer):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True
        )
        (folder / "installed").write_text(" ".join(REQUIREMENTS[peer]))
    return folder / "bin/python"


def _folder(peer: str) -> Path:
    return Path(sys.prefix, "peers", peer)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        python_of(name)
