# `snakemake --profile profiles/local`: what `gridshard run` sets, for plain Snakemake on one machine.
cores: all
scheduler: greedy
scheduler-subsample: 200  # or each round looks at every waiting job
max-checksum-file-size: 0  # or it reads every small input file once more
rerun-incomplete: true
nolock: true  # gridshard has its own lock, which a kill releases. Remove this line if your Snakefile has other rules.
