rule report:
    """Draw each dataset's figures, and write report.html."""
    input:
        manifests=MANIFESTS,
        outdated=report_mark,
    output:
        page=f"{OUTPUT}report.html",
        figures=report(
            directory(f"{WORK}/gridshard-figures"),
            patterns=["{dataset}/{figure}.svg"],
            caption="../report/figure.rst",
            category="{dataset}",
            labels={"figure": "{figure}"},
        ),
    log:
        f"{OUTPUT}work/logs/report.gridshard.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=script("report"),
    shell:
        "{params.script:q} -- {output.page:q} {output.figures:q} {input.manifests:q} 2> {log:q}"
