rule report:
    """Draw the figures of each source and dataset, and write report.html."""
    input:
        *target.wanted(),
        outdated=target.report_trigger,
    output:
        page=f"{OUTPUT}report.html",
        figures=report(
            directory(f"{job.work}/gridshard-figures"),
            patterns=["{dataset}/{figure}.svg"],
            caption="../report/figure.rst",
            category="{dataset}",
            labels={"figure": "{figure}"},
        ),
    log:
        f"{OUTPUT}work/logs/report.gridshard.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    threads: 4
    params:
        config=target.config_as_json,
        script=job.script("report"),
    shell:
        "{params.script:q} --threads {threads} -- {output.figures:q} <<< {params.config:q} 2> {log:q}"


rule probe:
    """Feed each dataset to a small model. It declares no output, so it runs whenever it is asked for."""
    input:
        # The figures follow all the manifests, and their path is safe to pass to a cluster node.
        datasets_are_built=lambda wildcards: rules.report.output.figures if workflow.is_main_process else [],
    log:
        f"{job.work}/logs/probe.gridshard.log",
    conda:
        "../../envs/probe.yaml"
    threads: 4
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * 2 ** (attempt - 1),
        runtime=lambda wildcards, attempt: 20 * attempt,
    params:
        output=lambda wildcards: FOLDER,
        script=job.script("probe"),
    shell:
        "{params.script:q} -- {params.output:q} 2> {log:q}"
