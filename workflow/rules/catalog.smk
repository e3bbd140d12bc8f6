checkpoint catalog:
    """Scan the input's headers, check the config against them, and plan every other job."""
    input:
        lambda wildcards: (
            [ancient(path) for path in this_build.synthetic_inputs()] if workflow.is_main_process else []
        ),
    output:
        "{output}/work/catalog.json",
    log:
        "{output}/work/logs/catalog.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    threads: 16
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/catalog.py"'
        " --threads {threads} -- {wildcards.output:q} 2> {log:q}"
