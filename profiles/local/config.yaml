# `snakemake --profile profiles/local`: what `gridshard run` sets, for plain Snakemake on one machine.
cores: all
scheduler: greedy
