# Builds config.yaml, or the config given with --configfile. The rules are in workflow/, which your own
# Snakefile can import just as this one does: see docs/workflow.md.

import gridshard
from gridshard.pipeline.standalone import StandaloneRun, config_on_a_node

if workflow.is_main_process:
    this_run = StandaloneRun.find(workflow.config_settings.configfiles, workflow.config_settings.config)
    config.clear()
    config.update(settings=this_run.settings_text())  # Snakemake's report shows it


report: "workflow/report/workflow.rst"


module prepare:
    snakefile:
        gridshard.snakefile()
    config:
        this_run.config if workflow.is_main_process else config_on_a_node()


use rule * from prepare


include: "workflow/rules/synthetic.smk"


onstart:
    this_run.on_start(log)


onsuccess:
    this_run.on_success(workflow.dag_settings.targets)


onerror:
    this_run.on_error()
