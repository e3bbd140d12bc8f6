"""The jobs of a build: planning them, running one, and knowing which are done. It knows no Snakemake."""
