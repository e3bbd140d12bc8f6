# Sketch each channel of one block of train. Every statistic comes from these sketches.
use rule job as moments with:
    input:
        spec=job.spec,
        files=job.source_files,
        prepared=job.results_of("store", "weights", "climatology"),
    output:
        sketches=job.receipt("moments"),


# Add up a source's sketches, look for damage, and publish its statistics and findings.
use rule publish as merge with:
    output:
        moments=f"{OUTPUT}{{kind,sources}}/{{name}}/moments.json",
    wildcard_constraints:
        name=target.names("sources"),
    localrule: True
