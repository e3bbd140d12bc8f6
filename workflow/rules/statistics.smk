rule moments:
    """Sketch one block of train: every statistic from one pass."""
    input:
        inputs_of("moments"),
    output:
        "{output}/work/moments/{key}.pickle",
    log:
        "{output}/work/logs/moments/{key}.log",
    conda:
        "../../envs/gridshard.yaml"
    threads: threads_of("moments")
    resources:
        mem_mb=memory_of("moments"),
        runtime=minutes_of("moments"),
    params:
        label=label_of("moments"),
    message:
        "moments: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/moments.py"'
        " --threads {threads} -- {wildcards.output:q} {wildcards.key} 2> {log:q}"


rule merge:
    """Add up a source's sketches, and write sources/NAME/moments.json."""
    input:
        inputs_of("merge"),
    output:
        "{output}/work/merge/{key}.pickle",
    log:
        "{output}/work/logs/merge/{key}.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    params:
        label=label_of("merge"),
    message:
        "merge: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/merge.py"'
        " -- {wildcards.output:q} {wildcards.key} 2> {log:q}"


rule normalize:
    """Fit a dataset's normalization from the sketches, without reading any data."""
    input:
        inputs_of("normalize"),
    output:
        "{output}/work/normalize/{key}.pickle",
    log:
        "{output}/work/logs/normalize/{key}.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    params:
        label=label_of("normalize"),
    message:
        "normalize: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/normalize.py"'
        " -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
