checkpoint catalog:
    """Scan a target's input, check its settings against that, and write the spec of each of its jobs."""
    input:
        files=source_files,
        constants=given_constants,
        outdated=catalog_mark,
    output:
        catalog=f"{OUTPUT}work/catalog/{{kind}}/{{name}}/{{key}}.json",
    log:
        f"{OUTPUT}work/logs/catalog/{{kind}}/{{name}}/{{key}}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    threads: catalog_threads
    params:
        settings=settings_as_json,
        options=catalog_options,
        script=script("catalog"),
    message:
        "catalog: {wildcards.kind}/{wildcards.name}"
    shell:
        "{params.script:q} {params.options:q} --threads {threads} -- {output.catalog:q}"
        " <<< {params.settings:q} 2> {log:q}"


# Without this, Snakemake would take the dataset of an earlier config as it is.
checkpoint missing_input:
    """Stand in for `catalog` when a listed file is absent and no rule can make it, and say which."""
    input:
        fallback_inputs,
    output:
        catalog=f"{OUTPUT}work/catalog/{{kind}}/{{name}}/{{key}}.json",
    log:
        f"{OUTPUT}work/logs/catalog/{{kind}}/{{name}}/{{key}}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings_as_json,
        options=catalog_options,
        script=script("catalog"),
    shell:
        "{params.script:q} {params.options:q} -- {output.catalog:q} <<< {params.settings:q} 2> {log:q}"


ruleorder: catalog > missing_input
