# Weather and climate archives to training sets. See docs/architecture.md.
#
# catalog -> moments -> merge -> normalize -> sample -> shard -> manifest -> report

from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "workflow/rules/scheduler.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/synthetic.smk"
include: "workflow/rules/catalog.smk"
include: "workflow/rules/store.smk"
include: "workflow/rules/statistics.smk"
include: "workflow/rules/sample.smk"
include: "workflow/rules/shard.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/probe.smk"


rule all:
    default_target: True
    input:
        finished_datasets,
