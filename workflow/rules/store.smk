rule store:
    """Copy input into .npy files: the memmap store, or files whose chunks run along time."""
    input:
        inputs_of("store"),
    output:
        "{output}/work/store/{key}.json",
    log:
        "{output}/work/logs/store/{key}.log",
    conda:
        "../../envs/gridshard.yaml"
    threads: threads_of("store")
    resources:
        mem_mb=memory_of("store"),
        runtime=minutes_of("store"),
    params:
        label=label_of("store"),
    message:
        "store: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/store.py"'
        " --threads {threads} -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
