"""Other tools, each in an environment of its own beside gridshard's."""

import subprocess
import sys
from pathlib import Path

REQUIREMENTS = {
    "xarray": ["xarray==2026.9.0", "dask==2026.11.0", "netCDF4==1.7.6"],
    "xbatcher": ["xbatcher==0.4.0", "xarray==2026.9.0", "netCDF4==1.7.6"],
    "anemoi": ["anemoi-datasets[create]==0.5.47"],
}


def python_of(peer: str) -> Path:
    folder = Path(sys.prefix, "peers", peer)
    python, done = folder / "bin/python", folder / "installed"
    if not done.exists() or done.read_text().split() != REQUIREMENTS[peer]:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        done.write_text(" ".join(REQUIREMENTS[peer]))
    return python
