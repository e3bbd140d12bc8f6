"""Compiles gridshard/native/kernels.c into the wheel.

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
FLAGS = ["-O3", "-std=gnu99", "-fPIC", "-shared", "-ffp-contract=off", "-fno-trapping-math"]


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src/gridshard/native/kernels.c")
        library = source.with_name(f"kernels-{zlib.crc32(source.read_bytes()):08x}.so")
        partial = source.with_name(f".{os.getpid()}.so")  # a running job may have the library mapped
        try:
            subprocess.run(
                [*shlex.split(os.environ.get("CC", "cc")), *FLAGS, source, "-o", partial, "-lm"], check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The kernels were not compiled ({error}). Statistics will be slower.")
            return
        partial.replace(library)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(library.relative_to(self.root).as_posix())
