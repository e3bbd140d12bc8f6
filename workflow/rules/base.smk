# The two rules that most others inherit from. Neither is ever run under its own name.
# Snakemake does not pass on `localrule`, so each rule that stays on the login node says so itself.


rule job:
    """Run one job of a Stage. Its folder in the cache has its spec, and is finished by a receipt."""
    input:
        spec=job.spec,
    output:
        receipt=job.receipt("job"),
    log:
        "{work}/logs/{stage}/{key}.log",
    conda:
        "../../envs/gridshard.yaml"
    threads: job.threads
    resources:
        mem_mb=job.megabytes,
        runtime=job.minutes,
    params:
        label=job.label,
        script=job.script(),
    message:
        "{wildcards.stage}: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} 2> {log:q}"


rule publish:
    """Put the results of a target's last jobs together, and move them into place."""
    input:
        catalog=target.catalog,
        results=target.last_results,
        zarr_stores=target.zarr_stores,
        outdated=target.publish_trigger,
    output:
        record=f"{OUTPUT}{{kind,publish}}/{{name}}/record.json",
    log:
        f"{OUTPUT}work/logs/{{kind}}/{{name}}.gridshard.log",
    priority: 1
    conda:
        "../../envs/gridshard.yaml"
    params:
        config=target.config_as_json,
        script=job.script("publish"),
    message:
        "{rule}: {wildcards.name}"
    shell:
        "{params.script:q} -- {wildcards.kind} {wildcards.name:q} <<< {params.config:q} 2> {log:q}"
