rule probe:
    """Feed each dataset to a small TensorFlow model. It declares no output, so it runs whenever it is asked for."""
    input:
        finished_datasets,
    log:
        Path(os.getenv("GRIDSHARD_OUTPUT"), "work/logs/probe.log"),
    conda:
        "../../envs/probe.yaml"
    threads: 4
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * 2 ** (attempt - 1),
        runtime=lambda wildcards, attempt: 20 * attempt,
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/probe.py" -- "$GRIDSHARD_OUTPUT" 2> {log:q}'
