rule synthetic:
    """Write a year of made-up weather, for the default config."""
    output:
        "{output}/synthetic/gridshard_synthetic_{year,[0-9]+}.nc",
    log:
        "{output}/work/logs/synthetic/{year}.log",
    localrule: True
    conda:
        "../../envs/gridshard.yaml"
    shell:
        '"$GRIDSHARD_PYTHON" "$GRIDSHARD_SCRIPTS/synthetic.py" -- {output:q} {wildcards.year} 2> {log:q}'
