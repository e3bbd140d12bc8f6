# The files that are written before a source is read. Transforms themselves are computed by the reading jobs.


# Copy input into .npy files: a block of the memmap store, or files whose chunks run along time.
use rule job as store with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
        written_early=job.results_of("moments"),
    output:
        blocks=job.receipt("store"),


# Work out the weights from one grid to another.
use rule job as weights with:
    input:
        spec=job.spec,
        files=job.source_files,
    output:
        weights=job.receipt("weights"),


# Average train at some times of the year, or put those means together and smooth them.
use rule job as climatology with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
    output:
        means=job.receipt("climatology"),
