"""Compiles the C files of gridshard/native into the wheel.

Without a compiler, gridshard installs and uses NumPy.
"""

import os
import shlex
import subprocess
import sysconfig
import zlib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# No fused multiply-add, which would round differently on different machines.
FLAGS = [
    "-O3",
    "-std=gnu99",
    "-fPIC",
    "-shared",
    "-ffp-contract=off",
    "-fno-trapping-math",
    "-fno-math-errno",
]


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "src/gridshard/native")
        sources = sorted(folder.glob("*.c"))
        checksum = zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]"))))
        library = folder / f"kernels-{checksum:08x}.so"
        partial = folder / f".{os.getpid()}.so"  # a running job may have the library mapped
        compiler = shlex.split(os.environ.get("CC", "cc"))
        try:
            subprocess.run([*compiler, *FLAGS, *sources, "-o", partial, "-lm"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The kernels were not compiled ({error}). gridshard will be slower.")
            return
        partial.replace(library)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(library.relative_to(self.root).as_posix())
