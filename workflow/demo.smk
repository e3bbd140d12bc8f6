rule synthetic:
    """Write a year of made-up weather, for the demo's config."""
    output:
        year="{folder}/synthetic/gridshard_synthetic_{year,[0-9]+}.nc",
    log:
        "{folder}/work/logs/synthetic/{year}.gridshard.log",
    localrule: True
    conda:
        "../envs/gridshard.yaml"
    params:
        script=prepare.job.script("synthetic"),
    shell:
        "{params.script:q} -- {output.year:q} {wildcards.year} 2> {log:q}"
