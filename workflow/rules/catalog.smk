# Read the headers of a part of a large archive. `catalog` reads those of a small one by itself.
use rule job as scan with:
    output:
        headers=job.receipt("scan"),


checkpoint catalog:
    """Scan a target's input, check its settings against that, and write the spec of each of its jobs."""
    input:
        files=target.source_files,
        constants=target.given_constants,
        outdated=target.catalog_trigger,
        headers=target.scanned_headers,
    output:
        catalog=f"{OUTPUT}work/gridshard-cache/catalog/{{kind}}/{{name}}/{{key}}",
    log:
        f"{OUTPUT}work/logs/catalog/{{kind}}/{{name}}/{{key}}.log",
    priority: 2
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    threads: target.catalog_threads
    params:
        config=target.config_as_json,
        script=job.script("catalog"),
    message:
        "catalog: {wildcards.kind}/{wildcards.name}"
    shell:
        "{params.script:q} --threads {threads} -- {wildcards.kind} {wildcards.name:q}"
        " <<< {params.config:q} 2> {log:q}"


# This stands in for `catalog` when a listed file is absent and no rule can make it, and says which file.
# Without it, Snakemake would silently keep the dataset of an earlier config.
use rule catalog as missing_input with:
    input:
        target.missing_input,
    localrule: True


ruleorder: catalog > missing_input
