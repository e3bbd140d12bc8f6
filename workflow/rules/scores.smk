# Add up the terms of every score over one block of a forecast's starts.
use rule job as score with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
    output:
        sums=job.receipt("score"),


# Turn the blocks' sums into scores, and publish them.
use rule publish as scores with:
    output:
        scores=f"{OUTPUT}{{kind,scores}}/{{name}}/scores.nc",
    wildcard_constraints:
        name=target.names("scores"),
    localrule: True
