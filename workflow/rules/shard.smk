rule shard:
    """Copy a share of the spooled records into shards, in shuffled order."""
    input:
        inputs_of("shard"),
    output:
        "{output}/work/shard/{key}.json",
    log:
        "{output}/work/logs/shard/{key}.log",
    conda:
        "../../envs/gridshard.yaml"
    threads: threads_of("shard")
    resources:
        mem_mb=memory_of("shard"),
        runtime=minutes_of("shard"),
    params:
        label=label_of("shard"),
    message:
        "shard: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/shard.py"'
        " --threads {threads} -- {wildcards.output:q} {wildcards.key} 2> {log:q}"


rule manifest:
    """Move the shards into datasets/NAME, and describe them in manifest.json."""
    input:
        inputs_of("manifest"),
    output:
        "{output}/work/manifest/{key}.json",
    log:
        "{output}/work/logs/manifest/{key}.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    params:
        label=label_of("manifest"),
    message:
        "manifest: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/manifest.py"'
        " -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
