rule report:
    """Draw the figures of each source and dataset, and write report.html."""
    input:
        *[statistics_if_wanted(name) for name in SOURCES],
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
    threads: 4
    params:
        asked=asked_statistics_options,
        script=script("report"),
    shell:
        "{params.script:q} {params.asked:q} --threads {threads}"
        " -- {output.page:q} {output.figures:q} {input.manifests:q} 2> {log:q}"
