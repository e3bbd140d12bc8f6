# `snakemake --profile profiles/local`: what `gridshard run` sets, for plain Snakemake on one machine.
cores: all
scheduler: greedy
rerun-incomplete: true
nolock: true  # gridshard has a lock of its own, which a killed run does not leave behind
