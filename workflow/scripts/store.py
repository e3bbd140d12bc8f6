"""Write a block of the memmap store, or copy files whose chunks run along time."""

from gridshard.pipeline.stages.copy import TimeOrderedCopy
from gridshard.pipeline.stages.store import StoreBlock
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(StoreBlock | TimeOrderedCopy)
