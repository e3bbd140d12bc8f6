# Write one block of a source's steps as chunks of a Zarr store, and measure them if its format has statistics.
use rule job as export with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
    output:
        chunks=job.receipt("export"),


# Write the store's coordinates and statistics, and move the new chunks into it.
use rule publish as exports with:
    output:
        record=f"{OUTPUT}{{kind,exports}}/{{name}}/export.json",
    wildcard_constraints:
        name=target.names("exports"),
    localrule: True
