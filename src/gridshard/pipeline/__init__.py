"""What the workflow builds and how: its targets, their jobs, and publishing. It imports no Snakemake."""
