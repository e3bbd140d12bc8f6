# Fit a dataset's constants from the sketches, without reading any data.
use rule job as normalize with:
    input:
        spec=job.spec,
        sketches=job.results_of("moments"),
    output:
        constants=job.receipt("normalize"),
    localrule: True


# Spool one block's samples: as records, or as patches for `shard` to normalize.
use rule job as sample with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
        constants=job.results_of("normalize"),
        cut_early=job.results_of("moments"),
    output:
        spool=job.receipt("sample"),


# Write a share of a split's spooled samples into shards, in shuffled order.
use rule job as shard with:
    input:
        spec=job.spec,
        spools=job.results_of("sample"),
        constants=job.results_of("normalize"),
    output:
        shards=job.receipt("shard"),


# Put a dataset's manifest together. Snakemake deletes a rule's output before the rule starts, so all that can
# fail is done here, and the earlier dataset stays whole until `manifest` has only files to move.
use rule job as describe with:
    input:
        spec=job.spec,
        zarr_stores=job.source_files,
        constants=job.results_of("normalize"),
        shards=job.results_of("shard"),
        stored=job.results_of("store", "weights", "climatology"),
    output:
        description=job.receipt("describe"),
    localrule: True


# Move a dataset's files into datasets/NAME, and its manifest last.
use rule publish as manifest with:
    output:
        manifest=f"{OUTPUT}{{kind,datasets}}/{{name}}/manifest.json",
    wildcard_constraints:
        name=target.names("datasets"),
    localrule: True
