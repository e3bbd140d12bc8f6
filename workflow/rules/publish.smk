# Snakemake deletes a job's outputs before it starts. So `describe` does all that can fail, and the earlier
# dataset stays whole until `manifest` only has files to move.


rule describe:
    """Put a dataset's manifest together, and write its small files."""
    input:
        spec=ancient("{work}/specs/describe/{key}.spec"),
        zarr_stores=files_of("describe"),
        constants=upstream("normalize", of="describe"),
        shards=upstream("shard", of="describe"),
        stored=upstream("store", of="describe"),
        weights=upstream("weights", of="describe"),
        climatologies=upstream("climatology", of="describe"),
    output:
        description="{work}/describe/{key}.pickle",
    log:
        "{work}/logs/describe/{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        label=label_of("describe"),
        script=script("describe"),
    message:
        "describe: {params.label}"
    shell:
        "{params.script:q} -- {input.spec:q} {output.description:q} 2> {log:q}"


rule manifest:
    """Move a dataset's files into datasets/NAME, and write its manifest."""
    input:
        catalog=of_dataset(catalog_file),
        description=of_dataset(last_result),
        outdated=of_dataset(publishing_mark),
    output:
        manifest=f"{OUTPUT}datasets/{{name}}/manifest.json",
    log:
        f"{OUTPUT}work/logs/manifest/{{name}}.gridshard.log",
    wildcard_constraints:
        name=declared.one_of(DATASETS),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=script("manifest"),
    message:
        "manifest: {wildcards.name}"
    shell:
        "{params.script:q} -- {input.catalog:q} {input.description:q} {output.manifest:q} 2> {log:q}"
