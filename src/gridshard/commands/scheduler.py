"""`python -m snakemake`, with a quicker start."""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any


class _OnFirstUse(ModuleType):
    """Stands in for a module. `importlib`'s LazyLoader would load it at the first `import` statement."""

    def __getattr__(self, name: str) -> Any:
        self.step_aside()
        return getattr(importlib.import_module(self.__name__), name)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def main() -> None:
    gc.disable()
    # Snakemake imports every plugin, and Slurm's imports pandas for a report that is seldom asked for.
    sys.modules.setdefault("pandas", pandas := _OnFirstUse("pandas"))
    import snakemake.cli

    pandas.step_aside()
    importlib.import_module("gridshard.pipeline.build")  # the Snakefile would, with the collector running
    gc.freeze()
    gc.enable()
    sys.argv[0] = "snakemake"
    snakemake.cli.main()


if __name__ == "__main__":
    main()
