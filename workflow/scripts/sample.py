"""Spool one block's samples, or for a memmap dataset only find out which are kept."""

from gridshard.pipeline.stages.sample import SelectSamples, SpoolPatches, SpoolRecords
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(SpoolRecords | SpoolPatches | SelectSamples)
