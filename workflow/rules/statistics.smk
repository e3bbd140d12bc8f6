rule moments:
    """Sketch each channel of one block of train. Every statistic comes from these sketches."""
    input:
        spec=ancient("{work}/specs/moments/{key}.spec"),
        files=files_of("moments"),
        stored=upstream("store", of="moments"),
        weights=upstream("weights", of="moments"),
        climatologies=upstream("climatology", of="moments"),
    output:
        sketches="{work}/moments/{key}.pickle",
    log:
        "{work}/logs/moments/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("moments")
    resources:
        mem_mb=memory_of("moments"),
        runtime=minutes_of("moments"),
    params:
        label=label_of("moments"),
        script=script("moments"),
    message:
        "moments: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.sketches:q} 2> {log:q}"


rule merge:
    """Add up a source's sketches, look for damage, and publish its statistics and findings."""
    input:
        catalog=of_source(catalog_file),
        spec=of_source(last_spec),
        sketches=of_source(last_upstream),
        zarr_stores=of_source(stores_to_keep),
        outdated=of_source(publishing_mark),
    output:
        moments=f"{OUTPUT}sources/{{name}}/moments.json",
    log:
        f"{OUTPUT}work/logs/merge/{{name}}.gridshard.log",
    wildcard_constraints:
        name=declared.one_of(SOURCES),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=script("merge"),
    message:
        "merge: {wildcards.name}"
    shell:
        "{params.script:q} -- {input.spec:q} {output.moments:q} 2> {log:q}"


rule normalize:
    """Fit a dataset's constants from the sketches, without reading any data."""
    input:
        spec=ancient("{work}/specs/normalize/{key}.spec"),
        sketches=upstream("moments", of="normalize"),
    output:
        constants="{work}/normalize/{key}.pickle",
    log:
        "{work}/logs/normalize/{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        label=label_of("normalize"),
        script=script("normalize"),
    message:
        "normalize: {params.label}"
    shell:
        "{params.script:q} -- {input.spec:q} {output.constants:q} 2> {log:q}"
