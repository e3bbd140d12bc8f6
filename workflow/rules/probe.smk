rule probe:
    """Feed each dataset to a small model. It declares no output, so it runs whenever it is asked for."""
    input:
        # The figures follow all the manifests, and their path is safe to pass to a cluster node.
        datasets_are_built=planning(lambda wildcards: f"{WORK}/gridshard-figures" if DATASETS else []),
    log:
        f"{WORK}/logs/probe.gridshard.log",
    conda:
        "../../envs/probe.yaml"
    threads: 4
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * 2 ** (attempt - 1),
        runtime=lambda wildcards, attempt: 20 * attempt,
    params:
        output=lambda wildcards: FOLDER,
        datasets=DATASETS,
        script=script("probe"),
    shell:
        "{params.script:q} -- {params.output:q} {params.datasets:q} 2> {log:q}"
