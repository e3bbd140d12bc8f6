"""From a config to published results, by five ideas: Target, Stage, Cache, Publish and Lease.

Nothing here knows Snakemake. docs/architecture.md shows how the ideas fit together.
"""
