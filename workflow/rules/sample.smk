rule sample:
    """Spool one block's samples: as records, or as patches for `shard` to normalize."""
    input:
        spec=ancient("{work}/specs/sample/{key}.spec"),
        files=files_of("sample"),
        constants=upstream("normalize", of="sample"),
        early_patches=upstream("moments", of="sample"),
        stored=upstream("store", of="sample"),
        weights=upstream("weights", of="sample"),
        climatologies=upstream("climatology", of="sample"),
    output:
        table="{work}/sample/{key}.pickle",
        spool="{work}/sample/{key}.spool",
    log:
        "{work}/logs/sample/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("sample")
    resources:
        mem_mb=memory_of("sample"),
        runtime=minutes_of("sample"),
    params:
        label=label_of("sample"),
        script=script("sample"),
    message:
        "sample: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.table:q} {output.spool:q} 2> {log:q}"


rule shard:
    """Write a share of a split's spooled samples into shards, in shuffled order."""
    input:
        spec=ancient("{work}/specs/shard/{key}.spec"),
        tables=upstream("sample", of="shard"),
        spools=upstream("sample", of="shard", suffix="spool"),
        constants=upstream("normalize", of="shard"),
    output:
        receipt="{work}/shard/{key}.pickle",
    log:
        "{work}/logs/shard/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("shard")
    resources:
        mem_mb=memory_of("shard"),
        runtime=minutes_of("shard"),
    params:
        label=label_of("shard"),
        script=script("shard"),
    message:
        "shard: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.receipt:q} 2> {log:q}"
