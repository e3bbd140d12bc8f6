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
    params:
        label=label_of("store"),
    message:
        "store: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/store.py"'
        " -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
