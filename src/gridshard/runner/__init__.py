"""All that knows Snakemake or Slurm: the rules' input functions, the command line, progress and the queue."""
