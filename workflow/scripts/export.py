"""Write one block of a source's steps as chunks of a Zarr store."""

from gridshard.pipeline.stages.export import ExportBlock
from gridshard.runner.scripts import run_job

if __name__ == "__main__":
    run_job(ExportBlock)
