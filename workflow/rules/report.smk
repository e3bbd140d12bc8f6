rule report:
    """Draw each dataset's figures, and write report.html."""
    input:
        inputs_of("report"),
    output:
        "{output}/work/report/{key}.json",
        report(
            directory("{output}/work/report/{key}"),
            patterns=["{dataset}/{figure}.svg"],
            caption="../report/figure.rst",
            category="{dataset}",
            labels={"figure": "{figure}"},
        ),
    log:
        "{output}/work/logs/report/{key}.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/report.py"'
        " -- {wildcards.output:q} {wildcards.key} 2> {log:q}"
