rule sample:
    """Read one block in time order, and spool its normalized, encoded samples."""
    input:
        inputs_of("sample"),
    output:
        "{output}/work/sample/{key}.pickle",
    log:
        "{output}/work/logs/sample/{key}.log",
    conda:
        "../../envs/gridshard.yaml"
    threads: threads_of("sample")
    resources:
        mem_mb=memory_of("sample"),
        runtime=minutes_of("sample"),
    params:
        label=label_of("sample"),
    message:
        "sample: {params.label}"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/sample.py"'
        " --threads {threads} -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
